# Code generated from Go's package record, which says what each field means. DO NOT EDIT.
"""What the observer can record. A number, or a list of numbers, may be given as a tensor."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass
class Header:
    format_version: int
    pid: int


@dataclass
class Window:
    after: int


@dataclass
class Milestone:
    name: str


@dataclass
class Gap:
    collector: str
    reason: str
    traceback: str


@dataclass
class SourceLine:
    file: str
    line: int
    text: str


@dataclass
class Crash:
    time: float
    message: str
    at: SourceLine | None


@dataclass
class Failure:
    traceback: str


@dataclass
class Refusal:
    reason: str


@dataclass
class Launch:
    id: str
    hosts: dict[int, str]


@dataclass
class Layout:
    name: str
    data_parallel: bool
    hides_weights: bool


@dataclass
class Mesh:
    tensor: list[int]
    tensor_splits_rows: bool
    context: list[int]
    pipeline: list[int]
    shards: int


@dataclass
class Setting:
    torch: str
    models: list[str]
    rank: int
    world_size: int
    device: str
    layout: Layout
    mesh: Mesh


@dataclass
class Shard:
    part: int
    held: list[int]


@dataclass
class Weight:
    name: str
    model: int
    owner: str
    address: int
    shape: list[int]
    unpacked: int
    dtype: str
    trainable: bool
    shard: Shard | None
    initial: list[float]
    digest: int


@dataclass
class Catalog:
    setting: Setting
    weights: list[Weight]
    optimized: list[int]


@dataclass
class ChatMarkers:
    before_first_question: str
    before_answer: str
    before_question: str
    after_last_answer: str


@dataclass
class Vocabulary:
    eos: int | None
    script_knows_eos: bool
    pad: int | None
    bos: int | None
    mask: int | None
    placeholders: dict[int, str]
    chat: ChatMarkers | None


@dataclass
class Pieces:
    text: dict[int, bytes]


@dataclass
class Calls:
    at: SourceLine | None
    module: str
    first_weight: int
    gradients: bool
    training: bool
    count: int
    continued: int
    rows: list[int]


@dataclass
class Chunk:
    stage: int
    is_last: bool
    round: int
    micro_batch: int
    divisor: int


@dataclass
class ScoredRow:
    ids: list[int]
    weight: float


@dataclass
class Network:
    number: int
    module: str
    at: SourceLine | None
    trained: float
    digest: int
    is_half: bool
    draws_noise: bool


@dataclass
class Scores:
    network: Network
    log_probs: list[float]
    logits: list[float]
    marks: list[int]
    steps_since: int
    is_repeated: bool


@dataclass
class Alternative:
    temperature: float
    top_k: int
    top_p: float
    evidence: float


@dataclass
class Policy:
    log_probs: list[float]
    logits: list[float]
    draws_noise: bool
    sampler: Scores | None
    scorers: list[Scores]
    alternatives: list[Alternative]
    tokens_tried: int


@dataclass
class Tokens:
    length: int
    ids: list[int]
    targets: list[int]
    weights: list[float]
    residuals: list[float]
    share_of_loss: float | None
    padding: list[int] | None
    starts: list[int]
    marked_by: str
    positions_run_on: bool
    has_real_input: bool
    temperature: float
    policy: Policy | None


@dataclass
class SwitchedOff:
    module: str
    effect: str
    weight: int
    with_parent: bool
    with_model: bool
    just_set: bool
    at: SourceLine | None


@dataclass
class Contributions:
    weights: list[int]
    added: list[float]
    of_mesh: list[int]
    norms_before: list[float]
    norms_after: list[float]


@dataclass
class Randomness:
    states: dict[str, int]
    drawn: list[str]
    dataset: str


@dataclass
class Inputs:
    rows: list[int]
    mean: float | None
    deviation: float | None


@dataclass
class Pass:
    at: SourceLine | None
    loss: float | None
    loss_scale: float | None
    mean_weight: float | None
    labelled: bool
    reaches_inputs: bool
    returned: bool
    by_library: bool
    uncompiled: bool
    calls: int
    called_at: SourceLine | None
    dtypes: list[str]
    reached: list[int]
    chunk: Chunk | None
    whole_batch: int | None
    rows: list[int] | None = None  # for the collector "calls" to fill
    has_one_batch: bool | None = None  # for the collector "calls" to fill
    cancels: bool | None = None  # for the collector "rollouts" to fill
    scored: list[ScoredRow] | None = None  # for the collector "preferences" to fill
    rewards: list[list[float]] | None = None  # for the collector "preferences" to fill
    names_reference: bool | None = None  # for the collector "preferences" to fill
    tokens: list[Tokens] | None = None  # for the collector "tokens" to fill
    switched_off: list[SwitchedOff] | None = None  # for the collector "modes" to fill
    gradients: Contributions | None = None  # for the collector "gradients" to fill
    randomness: Randomness | None = None  # for the collector "randomness" to fill
    inputs: Inputs | None = None  # for the collector "evaluations" to fill
    indices: int | None = None  # for the collector "epochs" to fill


@dataclass
class ClippedNorm:
    weight: int
    before: float
    after: float


@dataclass
class Clip:
    at: SourceLine | None
    by_value: bool
    only_measures: bool
    found: float | None
    norms: list[ClippedNorm]


@dataclass
class State:
    values: list[float]
    count: float | None
    moments: dict[str, list[float]]
    scalars: dict[str, float]


@dataclass
class Direction:
    values: list[float]
    noise: float


@dataclass
class UpdatedTensor:
    weight: int
    group: int
    gradient: list[float] | None
    gradient_norm: float | None
    is_summand: bool
    before: State
    after: State
    direction: Direction | None
    norm_left: float | None
    digest: int
    norm: float


@dataclass
class Change:
    family: str
    customised: bool
    defined_at: SourceLine | None
    groups_after: list[dict[str, float]]
    groups: list[dict[str, float]]
    tensors: list[UpdatedTensor]
    others: dict[int, int]


@dataclass
class Scheduler:
    name: str
    position: float
    rate: float
    by_accelerate: bool
    length: float | None
    decays_in_stages: bool


@dataclass
class Trainer:
    kind: str
    warmup_steps: int
    total_steps: int
    done: int
    made_scheduler: bool
    has_options: bool
    customised: bool


@dataclass
class Schedule:
    scheduler: Scheduler | None
    trainer: Trainer | None


@dataclass
class Update:
    at: SourceLine | None
    step: int
    series: str
    by_hand: bool
    optimizer: str
    weights: list[int]
    gradient_scale: float | None
    skipped: bool
    closure_calls: int
    inside_pass: bool
    change: Change | None = None  # for the collector "updates" to fill
    schedule: Schedule | None = None  # for the collector "schedule" to fill


@dataclass
class SavedEntry:
    name: str
    size: int
    dtype: str
    values: list[float]


@dataclass
class Save:
    at: SourceLine | None
    path: str
    entries: list[SavedEntry]
    elements: int
    live: list[list[float]]
    absolute_path: str
    has_optimizer: bool
    has_counter: bool
    named_step: int | None
    in_background: bool
    shares_weights: bool


@dataclass
class Load:
    into_optimizer: bool
    steps: int


@dataclass
class LostTensor:
    name: str
    meant_for: str


@dataclass
class Checkpoint:
    at: SourceLine | None
    file: str
    was_given: bool
    found: int
    missing: int
    lost: list[LostTensor]


@dataclass
class Checkpoints:
    read: list[Checkpoint]


@dataclass
class Copy:
    name: str
    role: str
    at: SourceLine | None
    shares_weights: bool
    dtype: str
    called_after: int
    saved_after: int
    values: list[list[float]]
    followed: list[list[float]]


@dataclass
class Copies:
    networks: list[Copy]
    momenta: dict[str, float]


@dataclass
class LayerOutput:
    name: str
    values: list[float]


@dataclass
class Outputs:
    inputs: list[list[float]]
    layers: list[LayerOutput]
    packages: dict[str, str]
    generators: dict[str, int]
    seeded_by_us: bool
    uses_tf32: bool


@dataclass
class Origins:
    loop: SourceLine
    lines: dict[str, SourceLine]


@dataclass
class Worker:
    parent: int
    dataset: str
    number: int
    states: dict[str, int]


@dataclass
class Coverage:
    drawn: int
    bits: bytes


@dataclass
class Epoch:
    batches: int | None
    rows: int | None
    given: int
    is_cut: bool
    has_ended: bool
    passes: list[int]
    first_indices: list[int]
    sampler: str
    shuffles: bool
    coverage: Coverage | None


@dataclass
class Overlap:
    rows: int
    shared: int


@dataclass
class Epochs:
    all: list[Epoch]
    planned: int | None
    shuffles_by_hand: bool
    overlaps: list[Overlap]


@dataclass
class BatchLoss:
    function: str
    total: float
    count: int
    rows: int


@dataclass
class Evaluation:
    at: SourceLine | None
    first_weight: int
    from_loader: bool
    dataset_rows: int | None
    drops_out: list[str]
    moves_statistics: list[str]
    inputs: list[Inputs]
    losses: list[BatchLoss]


@dataclass
class Recut:
    window: int


@dataclass
class SampledRow:
    prompt: list[int]
    tokens: list[int]


@dataclass
class Rollout:
    rows: list[SampledRow]
    temperature: float | None
    choices: int | None
    is_reshaped: bool
    vocabulary: int
    has_mask: bool
    at: SourceLine | None


@dataclass
class Preference:
    ids: list[int]
    is_chosen: bool
    was_text: bool


@dataclass
class Preferences:
    answers: list[Preference]


@dataclass
class LateTokens:
    pass_number: int
    tokens: Tokens
    dtypes: list[str]


@dataclass
class Movement:
    module: str
    kind: str
    at: SourceLine | None
    distance: float


@dataclass
class Leak:
    probe: str
    ids: list[int]
    start: int
    end: int
    marked_by: str
    distance: float
    moved: list[Movement]
    by_gradient: bool
    direct: float | None
    outputs_used: int


@dataclass
class Trial:
    subject: str
    claimed: float
    estimates: list[float]
    asymmetry: float | None


@dataclass
class GradientCheck:
    name: str
    at: SourceLine | None
    is_model: bool
    unchecked: str
    stands_in: bool
    trials: list[Trial]


@dataclass
class GradientChecks:
    checks: list[GradientCheck]


@dataclass
class Starved:
    weight: int
    called: bool
    matters: bool | None


@dataclass
class Influence:
    starved: list[Starved]


@dataclass
class CompiledCall:
    at: SourceLine | None
    distance: float
    noise: float | None
    draws: bool
    by_weight: dict[int, float]


@dataclass
class CompiledGradients:
    calls: list[CompiledCall]


@dataclass
class RateTrial:
    weight: int
    size: float
    again: float
    raised: float


@dataclass
class RateTrials:
    trials: list[RateTrial]


@dataclass
class LoRA:
    r: int
    alpha: float
    target_modules: list[str]
    modules_to_save: list[str]


@dataclass
class ReplayRow:
    ids: list[int]
    positions: list[int]
    samples: list[int]
    targets: list[int]
    weights: list[float]


@dataclass
class Replay:
    at: SourceLine | None
    pass_number: int
    precision: str
    also_in_fp32: bool
    attention: str
    uncompiled: bool
    first_layers: int
    own_mask: bool
    last_position: int
    lora: LoRA | None
    rows: list[ReplayRow]


@dataclass
class Distance:
    kind: str
    name: str
    distance: float
    floor: float


@dataclass
class OtherSetting:
    module: str
    name: str
    script: str
    reference: str


@dataclass
class ReplayedUnit:
    name: str
    is_layer: bool
    unchecked: str
    distances: list[Distance]
    settings: list[OtherSetting]


@dataclass
class OtherBuffer:
    name: str
    is_rounded: bool


@dataclass
class LayerReplay:
    model: str
    at: SourceLine | None
    precision: str
    attention: str
    own_mask: bool
    through_host: bool
    tokens: int
    unchecked: str
    units: list[ReplayedUnit]
    buffers: list[OtherBuffer]
    patches: list[OtherSetting]
    with_own_buffers: list[ReplayedUnit] | None


@dataclass
class Operation:
    name: str
    at: SourceLine | None


@dataclass
class Mixing:
    module: str
    at: SourceLine | None
    axis: int
    is_axis_known: bool
    may_hold_sequences: bool
    culprit: Operation | None
    unchecked: str


@dataclass
class Mixings:
    calls: list[Mixing]


@dataclass
class UnusedArgument:
    name: str
    is_real: bool
    is_declared: bool


@dataclass
class CallArguments:
    module: str
    at: SourceLine | None
    unused: list[UnusedArgument]
    unchecked: str


@dataclass
class Arguments:
    calls: list[CallArguments]


@dataclass
class LossInput:
    function: Operation
    producer: str
    log_of_total: float | None
    has_plain_target: bool
    is_whole_loss: bool


@dataclass
class Broadcast:
    operation: Operation
    left: list[int]
    right: list[int]
    result: list[int]
    are_both_trained: bool


@dataclass
class Contrast:
    function: Operation
    rows: int
    gathered_rows: int
    foreign_targets: float
    cut: Operation | None


@dataclass
class LookAhead:
    axis: int
    distance: float
    noise: float
    moved: list[Movement]


@dataclass
class PaddingShare:
    table: str
    at: SourceLine | None
    share: float
    takes_mask: bool
    shown: float | None
    conditions: bool
    moved: list[Movement]


@dataclass
class UnusedField:
    name: str
    is_real: bool


@dataclass
class RowTrials:
    is_half: bool
    apart: float | None
    shares: list[float]
    padded: float | None
    again: float | None
    reversed: float | None
    draws: bool


@dataclass
class ChosenRows:
    count: int
    shuffles: bool
    unused: list[UnusedField]
    outside: Operation | None
    trials: RowTrials | None
    unchecked: str


@dataclass
class Trace:
    is_whole: bool
    loss_inputs: list[LossInput]
    broadcasts: list[Broadcast]
    dead_terms: list[Operation]
    passes_straight_through: bool
    contrasts: list[Contrast]
    noise: Operation | None
    unseen_noise: Operation | None
    drew_from: list[str]
    look_ahead: LookAhead | None
    went_backward: bool
    padding: list[PaddingShare]
    rows: ChosenRows | None
    slope: list[Trial]


@dataclass
class Experiment:
    at: SourceLine | None
    failure: str
    trace: Trace | None


@dataclass
class EvalDropout:
    draws: bool
    stays_on: list[Operation]


@dataclass
class Upload:
    action: str
    repository: str
    what: list[str]


@dataclass
class Offline:
    tracker: str


# The key under which each record is written.
KINDS: dict[type, str] = {
    Header: "header",
    Window: "window",
    Milestone: "milestone",
    Gap: "gap",
    Crash: "crash",
    Failure: "failure",
    Refusal: "refusal",
    Launch: "launch",
    Catalog: "catalog",
    Vocabulary: "vocabulary",
    Pieces: "pieces",
    Calls: "calls",
    Pass: "pass",
    Clip: "clip",
    Update: "update",
    Save: "save",
    Load: "load",
    Checkpoints: "checkpoints",
    Copies: "copies",
    Outputs: "outputs",
    Origins: "origins",
    Worker: "worker",
    Epochs: "epochs",
    Evaluation: "evaluation",
    Recut: "recut",
    Rollout: "rollout",
    Preferences: "preferences",
    LateTokens: "late_tokens",
    Leak: "leak",
    GradientChecks: "gradient_checks",
    Influence: "influence",
    CompiledGradients: "compiled_gradients",
    RateTrials: "rate_trials",
    Replay: "replay",
    LayerReplay: "layer_replay",
    Mixings: "mixings",
    Arguments: "arguments",
    Experiment: "experiment",
    EvalDropout: "eval_dropout",
    Upload: "upload",
    Offline: "offline",
}
