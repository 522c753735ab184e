import os
import sys
from pathlib import Path


def main():
    os.execv(Path(__file__).with_name("bin") / "analyzer", sys.argv)
