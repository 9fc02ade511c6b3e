"""Schemathesis on the whole API: python -m benchmarks.fuzz postgres|sqlite [ITS OPTIONS]"""

import sys

from benchmarks.common import server_on
from tests.support import fuzzing


def main():
    with server_on(sys.argv[1]) as server:
        done = fuzzing.run(server, server.database_url, "--continue-on-failure", *sys.argv[2:])
        print(done.stdout, done.stderr)
        if "Traceback" in (log := server.log()):
            print(log[log.index("Traceback") :][:50_000])
    sys.exit(done.returncode)


if __name__ == "__main__":
    main()
