import subprocess
import sys

import coreset
from tests.helpers import mixed_table

COMMAND = """
import sys
from coreset.cli import main
try:
    main()
finally:
    print("torch" in sys.modules)
"""


def test_the_command_trains_in_a_second_process_and_chooses_the_same_rows(tmp_path):
    mixed_table().to_csv(path := tmp_path / "data.csv", index=False)
    arguments = ["select", path, "--size", "50", "--no-cache", "--indices", tmp_path / "rows.txt"]
    done = subprocess.run([sys.executable, "-c", COMMAND, *arguments], capture_output=True, text=True, check=True)
    assert done.stdout.split()[-1] == "False"
    assert (tmp_path / "rows.txt").read_text().split() == list(map(str, coreset.select(path, 50, cache=False).indices))
