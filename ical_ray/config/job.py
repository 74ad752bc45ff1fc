"""Every key of a job. A field without a default here gets one that suits the data, from `defaults.py`."""

from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

from ical_ray.config.label_map import check_label_map
from ical_ray.config.marks import Mark, WhenAbsent
from ical_ray.config.registration import check_registry_name

OptimizerName = Literal["adadelta", "adagrad", "adamw", "sgd"]
# The arms, datasets or models of a comparison: each one's name, and the dotted keys that it sets.
Variants = dict[str, dict[str, Any]]


def _check_folder_name(name: str) -> str:
    has_bad_character = any(character in "/\\" or not character.isprintable() for character in name)
    if has_bad_character or name.startswith((".", "mlflow.db")) or len(name.encode()) > 200:
        raise ValueError("should name one folder: no slash, no leading dot, at most 200 bytes, and not mlflow.db")
    return name


def _check_distinct(names: list[str]) -> list[str]:
    if len({name.strip() for name in names} - {""}) < len(names):
        raise ValueError("should hold names that differ, and none that is empty")
    return names


def _check_encoding(name: str | None) -> str | None:
    try:
        "".encode(name or "utf-8")
    except (LookupError, ValueError):
        raise ValueError("should name an encoding, such as utf-8, cp1252, latin-1 or utf-16") from None
    return name


def _parse_delimiter(text: str | None) -> str | None:
    if text in ("tab", "\\t"):
        return "\t"
    if text is not None and (len(text) != 1 or text in '"\r\n'):
        raise ValueError("should be one character, or tab")
    return text


DistinctNames = Annotated[list[str], Field(min_length=1), AfterValidator(_check_distinct)]
TwoOrMoreNames = Annotated[list[str], Field(min_length=2), AfterValidator(_check_distinct)]
Column = Annotated[str | None, Mark.NAMES_CELLS]
# Files may move between a run's start and its resumption, since their content is compared instead.
DataPath = Annotated[str | None, Mark.PATH, Mark.DATA_FILES, Mark.MAY_DIFFER]
ModelPath = Annotated[str | None, Mark.PATH, Mark.MODEL_FILES, Mark.MAY_DIFFER]


class Section(BaseModel):
    """A group of keys, such as `data`. Each field's docstring is its row in docs/job.md."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, use_attribute_docstrings=True
    )


class Tracking(Section):
    uri: str | None = None
    """The MLflow tracker. Default: `$MLFLOW_TRACKING_URI`, else `mlflow.db` in `storage`."""
    experiment: str = "ical"
    """The MLflow experiment, created if it is missing."""
    tags: dict[str, str] = {}
    """Tags for the MLflow run, as in `tracking.tags.team=search`."""
    register_as: Annotated[str | None, AfterValidator(check_registry_name)] = Field(default=None, alias="register")
    """`NAME` or `NAME@ALIAS`: `train` and `tune` put their model in MLflow's registry. It is never stored."""


class Data(Section):
    name: str | None = None
    """A built-in dataset. It is read from `data.path` if that is given, else downloaded."""
    path: DataPath = None
    """Your table, folder, glob or URI; or the folder that holds a built-in dataset's files."""
    val_path: DataPath = None
    """Validation rows, in the same forms. Default: the data's own, else a stratified tenth, or `train.folds`."""
    test_path: DataPath = None
    """Test rows, likewise. Default: the data's own, else a stratified tenth of all rows, or `train.folds`."""
    text_column: Annotated[Column, Mark.READING] = None
    """The column of texts. Inferred where only one reading is sensible."""
    text_columns: Annotated[DistinctNames | None, Mark.NAMES_CELLS, Mark.READING] = None
    """Several columns that are joined into one text, as in `[subject,body]`. The model then takes the same ones."""
    image_column: Annotated[Column, Mark.READING] = None
    """The column of images: their bytes, or paths relative to the table. Inferred likewise."""
    image_root: Annotated[DataPath, Mark.READING] = None
    """The folder in which a table's image names lie, at any depth. A name may lack its suffix."""
    label_column: Column = None
    """The column of labels. Inferred where it has a usual name, or where nothing else could be meant."""
    label_columns: Annotated[TwoOrMoreNames | None, Mark.NAMES_CELLS] = None
    """A column of flags, 0 or 1, for each class, as in `[toxic,threat]`."""
    split_column: Column = None
    """The column that says `train`, `val` or `test` for each row, or `none`. Default: one named `split`."""
    group_column: Column = None
    """Rows with the same cell here, such as a customer, stay on one side of every split and fold."""
    time_column: Column = None
    """The column of dates, times or numbers by which the newest rows are held out, and folds run forward."""
    id_column: Annotated[Column, Mark.MAY_DIFFER] = None
    """The column that names rows in reports and audits. Default: they are named by file and line."""
    columns: Annotated[DistinctNames | None, Mark.NAMES_CELLS, Mark.READING] = None
    """Names for the columns of a table without a header, as in `[text,label]`."""
    class_names: Annotated[DistinctNames | None, Mark.NAMES_CELLS] = None
    """Names for the labels 0, 1, 2 and so on."""
    label_separator: str | None = None
    """Splits a cell into labels, which makes the task multi-label. `none` takes each cell whole, and checks nothing."""
    missing_labels: Annotated[list[str] | None, Mark.NAMES_CELLS] = None
    """The cells that mean "no label", beside empty ones. Default: the marks of databases, spreadsheets and pandas."""
    label_map: Annotated[Annotated[dict[str, str], AfterValidator(check_label_map)] | None, Mark.NAMES_CELLS] = None
    """Renames labels, and so merges classes, as in `{refund_request: refund}`. A chain is followed to its end."""
    similar_labels: Literal["refuse", "merge", "keep"] = "refuse"
    """For labels such as `Refund` and `refund`: `refuse` them, `merge` them, or `keep` them as two classes."""
    encoding: Annotated[str | None, AfterValidator(_check_encoding), Mark.READING] = None
    """The encoding of CSV and JSON files. Default: UTF-8, with or without a byte order mark."""
    delimiter: Annotated[str | None, AfterValidator(_parse_delimiter), Mark.READING] = None
    """The character between a CSV file's cells, or `tab`. Default: whichever of `,` `;` tab and the bar fits."""
    quoted: Annotated[bool, Mark.READING] = True
    """Whether quotation marks enclose a CSV file's cells. If not, they are plain text."""
    sheet: Annotated[str | None, Mark.READING] = None
    """The sheet of a workbook. Inferred where only one holds such a table."""
    skip_bad_images: Annotated[bool, Mark.READING] = False
    """Leave out the images that cannot be read, and count them in a warning."""
    max_tokens: Annotated[int, Field(ge=1, le=4096)] | None = None
    """Texts are cut to this many tokens. Default: no cut for a frozen `hf:`, its own length if fine-tuned, else 40."""
    rules_version: Annotated[int, Field(ge=1, le=2), WhenAbsent(1), Mark.SHARED_BY_TRIALS] = 2
    """The version of the rules that read and split rows and set defaults. A stored run keeps its own: leave it out."""

    @property
    def has_first_rules(self) -> bool:
        """Whether the rows must be those that a run of format 1 was begun on."""
        return self.rules_version == 1


class Model(Section):
    name: str
    """The backbone. Default: for your own data, a frozen pretrained one. docs/models.md has each case."""
    args: dict[str, Any] = {}
    """The backbone's own settings, as in `model.args.dropout=0.3`."""
    vectors: Annotated[str | None, Mark.PATH_OR_NAME, Mark.MODEL_FILES, Mark.MAY_DIFFER] = None
    """Pretrained word vectors: a word2vec or GloVe file, or a gensim-data name. Without them, words start random."""
    centre_crop: Annotated[bool, WhenAbsent(True)] = False
    """Cut an image to its central square, and to a library network's own crop. Otherwise it is resized whole."""
    freeze: bool = False
    """Train only the head, on cached features. On for `hf:`, the default pretrained models, and HCP but for `crops`."""
    standardise: bool = False
    """Give each frozen feature zero mean and unit variance over the training rows. On for `hf:`."""
    hidden: Annotated[int, Field(ge=0, le=16384)] = 0
    """The width of a hidden layer between frozen features and the head, or 0 for none. Default: 512 for `hf:`."""
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """Dropout on frozen features, and on that hidden layer. Default: 0.4 for `hf:`."""
    ngrams: bool = False
    """Add the scores of a linear SVM on word and character n-grams. On for a frozen `hf:` encoder."""
    probe: bool = False
    """Add the scores of a logistic regression on the encoder's embedding. On for a frozen `hf:` encoder."""
    label_names: bool = False
    """Learn from each class's name too, as far as the validation rows show that it helps. On with `model.probe`."""
    adapter: bool = False
    """Train a square layer on frozen features. On for a loss that acts on features, if there is no hidden layer."""
    head: Literal["linear", "bias-free", "normalised", "cosine"] = "linear"
    """`linear`, `bias-free`, `normalised` (unit rows) or `cosine` (unit features too). Some losses need one kind."""
    head_scale: PositiveFloat = 30.0
    """The logits of a `cosine` head are this many times the cosines."""


class Hypotheses(Section):
    mode: Literal["shared", "crops", "whole"] = "shared"
    """`shared` pools every box from one feature map, `crops` runs the network on each, and `whole` takes no boxes."""
    generator: Literal["grid", "edgeboxes", "bing", "gaussian", "uniform"] = "edgeboxes"
    """The boxes: `grid` (a `shared` transformer's default), `edgeboxes` (others'), `bing`, `gaussian` or `uniform`."""
    model_dir: ModelPath = None
    """The folder of BING's model. Default: it is downloaded."""
    edge_model: ModelPath = None
    """The structured-edge model for EdgeBoxes, a `model.yml.gz`. Default: gradient edges, which need none."""
    count: Annotated[int, Field(ge=1, le=5000)] = 500
    """Boxes for each image, all of which are scored. Default: 500; for `grid`, which takes whole grids only, 91."""
    clusters: Annotated[int, Field(ge=0, le=100)]
    """Training takes the best box of each of this many clusters; 0 takes every box. Default: 10 for `crops`, else 0."""
    stages: Literal["both", "image", "hypothesis"]
    """`image` or `hypothesis` fine-tuning, or `both`, each of `train.epochs`. Default: `both`; for `whole`, `image`."""
    rate_factor: PositiveFloat
    """Hypothesis fine-tuning has this share of image fine-tuning's learning rates."""
    normalise: bool = True
    """Scale each box's features to length 10, and subtract the training rows' mean."""
    pool: Literal["logits", "probabilities"] = "logits"
    """For a loss with a softmax, whether scoring takes the maximum over `logits` or over `probabilities`."""
    own_size: bool = False
    """For `whole`: run the network on the image at its own size, not warped to a square."""
    scale: Annotated[float, Field(ge=1, le=4)]
    """Enlarges the image, for a finer convolutional feature map. Default: 1.3 for frozen `shared`, else 1."""
    max_side: Annotated[int, Field(ge=80, le=4096)] = 500
    """A longer image is first shrunk to this many pixels."""


class Loss(Section):
    name: str
    """The loss. Default: `softmax`; for multi-label data, `binary-cross-entropy`. `ical` is that plus the ICAL term."""
    args: dict[str, Any] = {}
    """The loss's own settings."""
    ical_lambda: NonNegativeFloat = Field(alias="lambda")
    """Weighs the ICAL term, which can join any loss. Default: for `ical`, 0.1 on text and 1 on images; else 0."""
    margin: Annotated[int, Field(ge=1, le=16)] | None = None
    """L-Softmax's m, and nothing else. Default: 2 for `lsoftmax`."""
    class_weights: Literal["equal", "balanced"] = "equal"
    """`balanced` weighs each row's loss inversely to its class's number of training rows."""


class Train(Section):
    epochs: PositiveInt
    """Passes over the training rows, in each stage. The validation rows choose the epoch that is kept."""
    metric: Annotated[str | None, Mark.SHARED_BY_TRIALS] = None
    """What epochs, trials and verdicts go by, such as `macro-f1`. Default: `accuracy`, or if multi-label `map`."""
    keep: Literal["best", "latest"] = "best"
    """Keep the `best` epoch, or the `latest` within noise of it. Default: `latest` if frozen or multi-label."""
    folds: Annotated[int, Field(ge=1, le=20), WhenAbsent(1), Mark.SHARED_BY_TRIALS] = 1
    """Above 1, cross-validate, and train the kept model on every row. Default: 5 if frozen and on few rows, else 1."""
    batch_size: PositiveInt
    """Rows in each step, over all workers together."""
    seed: NonNegativeInt = 0
    """Sets the starting weights, the batch order and dropout. It never moves a split."""
    optimizer: OptimizerName
    """`adadelta`, `adagrad`, `adamw` or `sgd`."""
    learning_rate: PositiveFloat
    """The learning rate. Default: the model's, or the optimiser's usual one if you chose another optimiser."""
    conv_rate_factor: PositiveFloat | None = None
    """An image backbone's share of the learning rate, up to its feature map. The head gets all of it."""
    fc_rate_factor: PositiveFloat | None = None
    """Likewise for its layers after the feature map, such as AlexNet's fc6 and fc7."""
    encoder_rate_factor: PositiveFloat | None = None
    """Likewise for an `hf:` encoder that is fine-tuned. Default: 0.02."""
    schedule: Literal["constant", "step", "thirds", "one-cycle"] = "constant"
    """`constant`, `step` (÷10 at 50% and 75%), `thirds` (÷10 after each) or `one-cycle` (peak: the learning rate)."""
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """Nesterov momentum, for `sgd`."""
    weight_decay: NonNegativeFloat = 0.0
    """Applies to every parameter but word vectors, n-grams and probes."""
    word_optimizer: OptimizerName | None = None
    """A separate optimiser, without momentum, for word vectors (`sgd` in LSTMs) or n-grams and probes (`adagrad`)."""
    word_learning_rate: PositiveFloat | None = None
    """A separate learning rate for those."""
    max_norm: NonNegativeFloat = 0.0
    """After each step, longer class vectors are scaled down to this length. 0 sets no cap."""
    augment: Literal["none", "flip", "crop-flip", "crop-flip-erase"] = "none"
    """For images: `none`, `flip`, `crop-flip` (the paper's "+") or `crop-flip-erase` (with Random Erasing)."""
    precision: Literal["auto", "float32", "bfloat16"] = "float32"
    """Backbone precision in training. `auto` is `bfloat16` where the processor has it natively, else `float32`."""
    compile: bool = False
    """Run an image backbone through `torch.compile`."""
    fast: bool = True
    """The fast path changes only rounding and an encoder's dropout masks. Off, `auto` precision is `float32`."""
    max_failures: NonNegativeInt = 2
    """Restarts allowed after a worker fails."""
    checkpoint_minutes: PositiveFloat = 10.0
    """The longest stretch without a checkpoint. Each epoch ends with one too; in a trial, at most every 30 s."""


class Abstain(Section):
    precision: Annotated[float, Field(gt=0, lt=1)] | None = None
    """Predictions get `accepted`, by a threshold that holds this precision, such as 0.95, with 90% confidence."""


class Scaling(Section):
    backend: Annotated[Literal["auto", "local", "ray"], Mark.SHARED_BY_TRIALS] = "auto"
    """Where `train`, `audit` and `predict` work: `local` in the command's process, on `ray`, or `auto`: the quicker."""
    workers: PositiveInt | None = None
    """DDP workers. Default: one for each GPU on an embedded Ray, else one."""
    use_gpu: bool | None = None
    """Give each worker a GPU. Default: if torch can run a kernel on one, but not for trials on cached features."""
    cpus_per_worker: PositiveInt | None = None
    """Cores, and torch threads, for each worker. Default: for `train` on an embedded Ray, a share; else 1."""
    trials_at_once: Annotated[PositiveInt | None, Mark.SHARED_BY_TRIALS] = None
    """The most trials at a time. Default: as many as the cluster holds, and if it can grow, enough for 8 workers."""
    scoring_batch_size: PositiveInt | None = None
    """Rows at once for frozen features, held-out rows and prediction. Default: the backbone's, 512 at most."""
    stream_above_mb: Annotated[NonNegativeFloat, Mark.SHARED_BY_TRIALS] = 1024.0
    """Inputs larger than this, as files or once prepared, are streamed and never held whole."""
    wait_minutes: Annotated[NonNegativeFloat | None, Mark.SHARED_BY_TRIALS] = None
    """How long to wait for missing nodes. Default: 30, but a cluster that cannot grow must be large enough at first."""

    @property
    def most_bytes(self) -> float:
        """The size in bytes above which inputs are streamed."""
        return self.stream_above_mb * 2**20


class Compare(Section):
    arms: Variants | None = None
    """Each arm's name and its dotted keys. The first arm is the baseline."""
    losses: list[str] | None = None
    """Short for arms that differ in `loss.name`. Default: the default loss, and `loss.name` or else `ical`."""
    folds: PositiveInt | None = None
    """Stratified folds; 1 is the one held-out split. Default: 1 if the data has test rows, else 5."""
    seeds: PositiveInt | None = None
    """Seeds for each fold. Default: 5 on a fixed split, else 1."""
    data: list[str] | Variants | None = None
    """Repeat the comparison on each of these built-in datasets, or for each of these names and its keys."""
    models: list[str] | Variants | None = None
    """Likewise for backbones."""
    only: list[str] | None = None
    """Run a part: of the datasets, of the models and of the arms, those named here, or all if none is."""
    published: dict[str, dict[str, dict[str, Annotated[float, Field(ge=0, le=1)]]]] | None = None
    """Figures to print beside ours, as fractions: by dataset, then model, then arm."""


class Tune(Section):
    trials: PositiveInt | None = None
    """Trials in all. It may grow under one name. Default: what fits `tune.minutes`, else a whole grid, else 20."""
    minutes: PositiveFloat | None = None
    """The search's time budget, which may grow too. Default: 20 for the built-in space without `tune.trials`."""
    keep_control: bool | None = None
    """Keep the control unless a trial beats it by more than validation noise. Default: for the built-in space."""
    early_stopping: bool = True
    """Let ASHA stop the trials that lag."""
    grace: Annotated[float, Field(ge=0.01, le=1)] = 0.33
    """The share of its epochs before which no trial is stopped. L-Softmax anneals for the first fifth."""


class Job(Section):
    name: Annotated[str, AfterValidator(_check_folder_name), Mark.MAY_DIFFER, Mark.SHARED_BY_TRIALS]
    """The run's folder under `storage`. Default: a fresh one."""
    storage: Annotated[str, Mark.PATH, Mark.MAY_DIFFER, Mark.SHARED_BY_TRIALS]
    """A folder or URI (`s3://`, `gs://`) for runs and prepared data. Default: `$ICAL_STORAGE`, else `~/ical_runs`."""
    tracking: Annotated[Tracking, Mark.MAY_DIFFER, Mark.SHARED_BY_TRIALS] = Tracking()
    data: Data = Data()
    model: Model
    hypotheses: Hypotheses | None = None  # for HCP alone
    loss: Loss
    train: Train
    abstain: Annotated[Abstain, Mark.MAY_DIFFER, Mark.SHARED_BY_TRIALS] = Abstain()
    scaling: Annotated[Scaling, Mark.MAY_DIFFER] = Scaling()

    @property
    def epochs(self) -> int:
        """The number of epochs in all stages together."""
        has_two_stages = self.hypotheses is not None and self.hypotheses.stages == "both"
        return 2 * self.train.epochs if has_two_stages else self.train.epochs


class StudyJob(Job):
    """A job with the keys that turn it into many."""

    compare: Annotated[Compare, Mark.SHARED_BY_TRIALS] = Compare()
    tune: Annotated[Tune, Mark.SHARED_BY_TRIALS] = Tune()
