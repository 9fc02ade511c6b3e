"""Prints the peaks of the one visible GPU. It is run as a program, since measuring them changes settings."""

from syncpoint.measure.tasks import peaks
from syncpoint.protocol import codec

if __name__ == "__main__":
    print(codec.dumps(peaks.run()))
