"""Runs a script in a fork of a Python that has imported the observer and the libraries, which saves seconds for each.

python forked.py REQUEST SCRIPT ARGUMENT...
"""

import importlib
import os
import runpy
import sys

from trainspec_observer import hooks, recording, request, seeding

os.environ["TRAINSPEC_OBSERVER"], *sys.argv = sys.argv[1:]
importlib.reload(request)
recording.start_anew()
hooks.start_anew()
if request.EVERY:
    hooks.install_in_real_run()
if request.COMPARES:
    seeding.seed(sys.modules["torch"])
sys.path[0] = os.getcwd()
runpy.run_path(os.path.abspath(sys.argv[0]), run_name="__main__")
