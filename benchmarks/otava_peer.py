"""Run by Otava's own Python: a JSON list of histories in, the indices of their changes out."""

import json
import sys

from otava.analysis import compute_change_points

if __name__ == "__main__":
    found = [compute_change_points(values)[0] for values in json.load(sys.stdin)]
    json.dump([[int(change.index) for change in changes] for changes in found], sys.stdout)
