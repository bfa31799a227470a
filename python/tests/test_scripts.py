"""`tenon simulate GPU SCRIPT`. Only one of its processes here imports PyTorch."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from tenon._machines import MachineWriter

CHECKS = Path(__file__).with_name("gpu_script_checks.py")
SIMULATE = "-m", "tenon", "simulate"


def python(*words, cwd=None):
    return subprocess.run([sys.executable, *words], cwd=cwd, capture_output=True, text=True)


@pytest.fixture(scope="module")
def checked():
    done = python(*SIMULATE, "h100", CHECKS)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize("check", re.findall(r"^def (check_\w+)", CHECKS.read_text(), re.M))
def test_the_cuda_device(checked, check):
    failure = json.loads(checked.stdout)[check]
    assert failure is None, failure


def test_the_summary_names_what_is_not_verified(checked):
    summary = checked.stderr[checked.stderr.index("tenon: ") :]
    assert re.match(r"tenon: the calls that round on sim:h100: \d+ verified, ", summary)
    assert re.search(r"^  approximate: .*sigmoid \(\d+\)", summary, re.M)  # of a packed LSTM
    assert summary.endswith("  not simulated: attention's dropout (1), randperm (1)\n")


@pytest.mark.parametrize("ending", ["", "sys.exit(7)", "sys.exit('why')", "beside.fail()", "1 +"])
def test_a_script_runs_as_python_would_run_it(tmp_path, ending):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/beside.py").write_text("def fail():\n    open('missing')\n")
    (tmp_path / "folder/script.py").write_text(
        "import atexit, sys, beside\n"
        "print(sys.argv, sys.path[0], __name__, __file__, __spec__, 'torch' in sys.modules)\n"
        f"atexit.register(lambda: print(sys.modules['__main__'].beside))\n{ending}\n"
    )
    words = "folder/script.py", "--help", "--", "two words"
    own, simulated = python(*words, cwd=tmp_path), python(*SIMULATE, "a100", *words, cwd=tmp_path)
    assert (simulated.returncode, simulated.stdout) == (own.returncode, own.stdout)
    assert simulated.stderr == own.stderr + "tenon: sim:a100 ran no call that rounds\n"


def test_the_gpu_may_be_a_machine_file(tmp_path):
    MachineWriter().save(tmp_path / "my.tenon")
    (tmp_path / "script.py").touch()
    done = python(*SIMULATE, "my.tenon", "script.py", cwd=tmp_path)
    assert done.returncode == 0 and "my.tenon ran no call" in done.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [(["h100"], "SCRIPT"), (["h100", "missing.py"], "missing.py"), (["h999", __file__], "h999")],
)
def test_a_bad_command_runs_nothing(words, message):
    done = python(*SIMULATE, *words)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr and "Traceback" not in done.stderr
