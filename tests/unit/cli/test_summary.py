from ical_ray.cli.summary import print_run


def test_class_names_reach_the_terminal_as_text(capsys):
    confused = [{"classes": ["[red]a[/]", "b\x1b[2J"], "errors": 3, "angle_degrees": 61.24}]
    metrics = {"test_accuracy": 0.5, "test_rows": 6, "min_angle_degrees": 60}
    print_run({"metrics": metrics, "confused": confused, "run_dir": "/[b]"})
    assert r"[red]a[/] ↔ b\x1b[2J 3 61.2°" in " ".join(capsys.readouterr().out.split())
