import socket
import sys

from syncpoint.measure.forkserver import serve

serve(socket.socket(fileno=int(sys.argv[1])))
