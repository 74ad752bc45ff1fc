import logging
import sys

from ical_ray.backends.output import last_line, printing_to


def test_prints_go_to_the_log_and_our_warnings_stay_in_sight(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(logging.getLogger("ical_ray"), "propagate", False)  # as if logging had not been set up
    with printing_to(tmp_path / "log"):
        print("from a library")
        logging.getLogger("ical_ray.data").warning("3 images are left out")
    assert (tmp_path / "log").read_text() == "from a library\n"
    assert capsys.readouterr() == ("", "3 images are left out\n")


def test_blocks_that_end_in_the_order_in_which_they_began_give_the_streams_back(tmp_path, capsys):
    first = printing_to(tmp_path / "first")
    second = printing_to(tmp_path / "second")
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    print("during")
    second.__exit__(None, None, None)
    print("after")
    assert (tmp_path / "second").read_text() == "during\n"
    assert capsys.readouterr().out == "after\n"


def test_a_thread_that_still_holds_the_log_after_the_block_can_print(tmp_path, capsys):
    with printing_to(tmp_path / "log"):
        held = sys.stderr
    print("late", file=held, flush=True)
    assert capsys.readouterr().err == "late\n"


def test_an_errors_cause_is_its_last_line_but_for_cudas_advice():
    cause = "torch.AcceleratorError: CUDA error: an illegal memory access was encountered"
    start = 'Traceback (most recent call last):\n  File "loop.py", line 1, in fit\n'
    of_cuda = f"{start}{cause}\nFor debugging consider passing CUDA_LAUNCH_BLOCKING=1\n\n"
    assert last_line(of_cuda) == cause
    assert last_line(f"{of_cuda}During handling, another occurred:\n{start}KeyError: 'width'") == "KeyError: 'width'"
    assert last_line(KeyError()) == "KeyError"
