from syncpoint.cli.main import main

main(prog_name="syncpoint")
