"""What a comparison will train, as far as that is known before Ray starts."""

import numpy as np
import pytest
import torch

from ical_ray import JobError
from ical_ray.config.given import given_keys
from ical_ray.runs.resolved_job import JobResolver
from ical_ray.studies.design import design
from tests.support.samples import write_csv, write_tickets


def cells(job, *overrides):
    return design(given_keys(job, ["name=x", *overrides]), JobResolver())


def test_arms_share_stratified_folds_seeds_and_starting_weights():
    (cell,) = cells({"data.name": "digits"}, "compare.losses=[softmax,ical,lsoftmax,centre]", "compare.seeds=2")
    assert (cell.folds, cell.seeds) == (5, 2)
    labels, seeds, tested = cell.arms[0].resolved.dataset.labels, set(), []
    for fold in range(5):
        for repeat in range(2):
            first, *others = (cell.job_of(arm, fold, repeat) for arm in cell.arms)
            seeds.add(seed := first.job.train.seed)
            for resolved in others:
                assert (resolved.split, resolved.job.train) == (first.split, first.job.train)
                ours, theirs = (own.pipeline.build(seed).backbone.state_dict() for own in (resolved, first))
                torch.testing.assert_close(ours, theirs, rtol=0, atol=0)
        assert sorted(np.concatenate(list(vars(first.split).values()))) == list(range(len(labels)))
        assert np.abs(np.bincount(labels[first.split.test]) - np.bincount(labels) / 5).max() < 1
        tested += first.split.test.tolist()
    assert len(seeds) == 10
    assert sorted(tested) == list(range(len(labels)))


def test_data_with_test_rows_gets_five_seeds_on_them_and_folds_leave_them_out(tickets):
    (cell,) = cells(tickets)
    assert ([arm.name for arm in cell.arms], cell.folds, cell.seeds) == (["softmax", "ical"], 1, 5)
    (folded,) = cells(tickets, "compare.folds=3")
    used = np.concatenate([rows for split in folded.arms[0].splits for rows in vars(split).values()])
    assert not np.isin(cell.arms[0].splits[0].test, used).any()


def test_a_repeated_text_stays_in_one_fold(tmp_path):
    table = write_csv(tmp_path / "t.csv", [("text", "label"), *((f"t{row % 40}", row % 2) for row in range(120))])
    (cell,) = cells({"data.path": table}, "model.name=cnn-rand")
    hashes = cell.arms[0].resolved.dataset.hashes
    assert not any(np.isin(hashes[split.test], hashes[split.train]).any() for split in cell.arms[0].splits)


def test_lambda_reaches_only_ical_and_the_margin_only_lsoftmax(tickets):
    (cell,) = cells(tickets, "compare.losses=[softmax,ical,lsoftmax]", "loss.lambda=2", "loss.margin=4")
    losses = [arm.resolved.job.loss for arm in cell.arms]
    assert [(loss.ical_lambda, loss.margin) for loss in losses] == [(0, None), (2, None), (0, 4)]


def test_an_arms_keys_win_over_the_command_line_which_can_also_change_an_arm(tickets, tmp_path):
    (tmp_path / "job.yaml").write_text(
        "compare:\n  arms:\n    007:\n    λ 0.5: {loss: {lambda: 0.5}}\n    c: {train.epochs: 2}"
    )
    overrides = [f"{key}={value}" for key, value in tickets.items()]
    (cell,) = cells(tmp_path / "job.yaml", *overrides, "loss.lambda=3", "compare.arms.c.train.epochs=4")
    found = [(arm.name, arm.resolved.job.loss.ical_lambda, arm.resolved.job.train.epochs) for arm in cell.arms]
    assert found == [("007", 3, 8), ("λ 0.5", 0.5, 8), ("c", 3, 4)]


def test_a_sweep_has_a_cell_for_each_data_set_and_model_with_its_published_figures(tickets, tmp_path):
    sets = {"mine": {"data.path": tickets["data.path"]}, "yours": {"data.path": write_tickets(tmp_path / "t.csv", 90)}}
    sweep = {"data": sets, "models": ["cnn-rand", "lstm"], "published": {"yours": {"lstm": {"ical": 0.92}}}}
    found = cells({"compare": sweep})
    assert [(cell.data, cell.model) for cell in found] == [(d, m) for d in sets for m in ("cnn-rand", "lstm")]
    assert [arm.published for cell in found for arm in cell.arms] == [None] * 7 + [0.92]
    assert [cell.arms[1].resolved.job.train.optimizer for cell in found] == ["adadelta", "adagrad"] * 2


@pytest.mark.parametrize("models", [["cnn-rand", "lstm"], {"cnn-rand": {}, "lstm": {}}])
def test_a_swept_name_is_the_model_that_is_trained_and_an_override_changes_one(tickets, models):
    found = cells(tickets | {"compare.models": models}, "compare.models.lstm.train.epochs=3")
    jobs = [(cell.model, cell.arms[0].resolved.job) for cell in found]
    assert [(name, job.model.name, job.train.epochs) for name, job in jobs] == [
        ("cnn-rand", "cnn-rand", 8),
        ("lstm", "lstm", 3),
    ]


def test_only_picks_from_each_list_that_it_names_and_the_picked_keep_their_keys(tickets, caplog):
    sweep = {
        "models": {"cnn-rand": {}, "lstm": {"compare.seeds": 2}, "cnn-static": {}},  # the last lacks its vectors
        "losses": ["softmax", "hinge", "ical"],
        "published": {"path.csv": {"cnn-rand": {"ical": 0.9}}},
    }
    (cell,) = cells(tickets | {"compare": sweep}, "compare.only=[lstm]")
    assert (cell.model, cell.seeds, len(cell.arms)) == ("lstm", 2, 3)
    found = cells(tickets | {"compare": sweep}, "compare.only=[ical,lstm,cnn-rand,softmax]")
    assert [(cell.model, arm.name) for cell in found for arm in cell.arms] == [
        (model, loss) for model in ("cnn-rand", "lstm") for loss in ("softmax", "ical")
    ]
    assert "compare.published" not in caplog.text


def test_a_swept_name_is_the_data_set_that_is_read(tickets):
    sets = {"digits": {"compare.seeds": 2}, "mine": {"data.path": tickets["data.path"], "model.name": "cnn-rand"}}
    found = cells({"data.name": "trec", "compare.data": sets})
    assert [(cell.arms[0].resolved.job.data.name, cell.seeds) for cell in found] == [("digits", 2), (None, 1)]


def test_an_arm_with_a_model_of_its_own_is_filed_under_it(tickets):
    published = {"path.csv": {"lstm": {"b": 0.9}}}
    (cell,) = cells(tickets | {"compare.published": published}, "compare.arms={a: {}, b: {model.name: lstm}}")
    assert [(arm.model, arm.published) for arm in cell.arms] == [("cnn-rand", None), ("lstm", 0.9)]


def test_rows_pair_across_columns_of_one_table_but_not_across_files_with_the_same_labels(tmp_path):
    def table(name):
        rows = ((f"{name} {row}", f"clean {name} {row}", row % 2) for row in range(60))
        return write_csv(tmp_path / f"{name}.csv", [("text", "clean", "label"), *rows])

    job = {"data.path": table("a"), "data.test_path": table("b"), "data.text_column": "text", "model.name": "cnn-rand"}
    (cell,) = cells(job, "compare.arms={a: {}, b: {data.text_column: clean}}")
    assert cell.arms[0].splits is cell.arms[1].splits
    with pytest.raises(JobError, match="cannot be paired"):
        cells(job, "compare.arms.a=", f"compare.arms.b.data.test_path={table('c')}")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["compare.losses=[ical]"], "needs a baseline and another arm"),
        (["compare.losses=[ical,ical]"], "has ical twice"),
        (["compare.losses=[softmax,icl]"], "Did you mean ical"),
        (["compare.arms={a: {}, b: {loss.lambda: 0.1}}"], "a and b are the same job"),
        (["compare.losses=[softmax,ical]", "loss.lambda=0"], "softmax and ical are the same job"),
        (["compare.arms={a: {}, b: {loss.lamda: 1}}"], "compare.arms.b: Unknown key loss.lamda"),
        (["compare.arms={a: {}, b: {model.name: resnet-20}}"], "Arm b: model.name"),
        (["compare.arms={a: {}, b: {storage: /tmp}}"], "all trials share"),
        (["compare.arms={a: {}, b: {data.test_path: }}"], "cannot be paired"),
        (["compare.models={cnn-rand: {}, lsmt: {train.epochs: 2}}"], "lsmt: .*Did you mean lstm"),
        (["compare.losses=[softmax,ical]", "compare.only=[icl]"], "names icl.*Choose from softmax, ical"),
        (["compare.losses=[softmax,ical]", "compare.only=[ical]"], "names just ical"),
        (["compare.folds=500"], "too few for compare.folds=500"),
    ],
)
def test_a_comparison_that_makes_no_sense_is_refused(tickets, overrides, message):
    with pytest.raises(JobError, match=message):
        cells(tickets, *overrides)
