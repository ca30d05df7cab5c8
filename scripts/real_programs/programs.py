"""The programs. Their flags only shrink the work and point at the data, unless a comment says otherwise."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass

import made_up


@dataclass(frozen=True)
class Checkout:
    repository: str  # On GitHub.
    commit: str


@dataclass(frozen=True)
class Program:
    name: str
    field: str
    # torchvision has no pin, because the installed torch decides its release.
    packages: str
    # It runs in the checkout. Without one, the program is a pinned package's command, or a file in drivers/.
    command: str
    source: Checkout | None = None
    data: tuple[Callable[[], None], ...] = ()
    # A command of the program's own that has to run once the data is there.
    setup: str = ""
    # The further arguments with which it resumes from its {checkpoint}.
    resume: str = ""
    variables: dict[str, str] = dataclasses.field(default_factory=dict)
    # Each rule whose error or warning was checked against the program's source, and why it is true.
    true_findings: dict[str, str] = dataclasses.field(default_factory=dict)


TIMM = Checkout("huggingface/pytorch-image-models", "8ef73809f622e0031bd7f4940265734aef8b9978")  # 1.0.28
DIFFUSERS = Checkout("huggingface/diffusers", "d035dcd7cc7c88e0a154609b62887d50bba9fdc2")  # 0.40.0
CLEANRL = Checkout("vwxyzjn/cleanrl", "fe8d8a03c41a7ef5b523e2e354bd01c363e786bb")
NANOCHAT = Checkout("karpathy/nanochat", "92d63d4e8bb4df75c3b71618f31ddde2378b2bcd")

TIMM_PACKAGES = "torchvision pyyaml huggingface-hub safetensors"
DIFFUSERS_PACKAGES = (
    "diffusers==0.40.0 transformers==5.24.1 accelerate==1.16.0 datasets peft==0.22.0 tensorboard==2.22.0 torchvision"
)
SENTENCE_PACKAGES = "sentence-transformers[train]==6.3.0 transformers==5.27.1"
TRANSFORMERS_PACKAGES = "transformers==5.27.1 accelerate==1.16.0"
CLEANRL_PACKAGES = "gymnasium==0.29.1 tyro==1.0.17 tensorboard==2.22.0"
# The ranks that are left over shard the model with FSDP2.
TITAN_MESHES = {
    "fsdp": [],
    "hsdp": ["data_parallel_replicate"],
    "tp": ["tensor_parallel"],
    "pp": ["pipeline_parallel"],
    "pp-tp": ["pipeline_parallel", "tensor_parallel"],
}

PROGRAMS = [
    Program(
        name="timm",
        field="image classification",
        source=TIMM,
        packages=TIMM_PACKAGES,
        data=(made_up.image_classes,),
        command="python train.py --data-dir data --device cpu --batch-size 8 --img-size 64",
        resume="--resume {checkpoint}",
    ),
    Program(
        name="timm-vit",
        field="image classification",
        source=TIMM,
        packages=TIMM_PACKAGES,
        data=(made_up.image_classes,),
        # The ingredients of the usual recipes for vision transformers.
        command="python train.py --data-dir data --device cpu --batch-size 8 --img-size 64 --model test_vit"
        " --opt adamw --lr 1e-3 --weight-decay 0.05 --layer-decay 0.75 --sched-on-updates --clip-grad 1"
        " --grad-accum-steps 2 --mixup 0.8 --cutmix 1 --drop-path 0.1 --model-ema --workers 1",
    ),
    Program(
        name="torchvision-detection",
        field="object detection",
        packages="torchvision",
        command="python drivers/detect.py",
    ),
    Program(
        name="ultralytics",
        field="object detection",
        packages="ultralytics-opencv-headless==8.4.190",
        data=(made_up.yolo_boxes,),
        variables={"YOLO_OFFLINE": "true", "YOLO_CONFIG_DIR": "settings"},
        command="yolo detect train model=yolo11n.yaml data=data/boxes.yaml imgsz=64 batch=8 device=cpu plots=False",
    ),
    Program(
        name="open-clip",
        field="image-text contrast",
        packages="open-clip-torch[training]==4.3.0",
        data=(made_up.captioned_images, made_up.clip_config),
        command="python -m open_clip_train.main --model local-dir:model --train-data data/captions.tsv"
        " --dataset-type csv --batch-size 8 --workers 1 --device cpu --precision fp32",
    ),
    Program(
        name="diffusers-unconditional",
        field="image generation",
        source=DIFFUSERS,
        packages=DIFFUSERS_PACKAGES,
        data=(made_up.captioned_images, made_up.unet_config),
        command="python examples/unconditional_image_generation/train_unconditional.py --train_data_dir data/images"
        " --model_config_name_or_path model --resolution 32 --train_batch_size 4 --use_ema",
    ),
    Program(
        name="diffusers-lora",
        field="text to image",
        source=DIFFUSERS,
        packages=DIFFUSERS_PACKAGES,
        data=(made_up.captioned_images, made_up.stable_diffusion),
        command="python examples/text_to_image/train_text_to_image_lora.py --train_data_dir data/images"
        " --pretrained_model_name_or_path model --resolution 32 --train_batch_size 4",
        true_findings={"loss_scale": "It clips an iterator that the optimiser has used up, so nothing is clipped."},
    ),
    Program(
        name="diffusers-inversion",
        field="text to image",
        source=DIFFUSERS,
        packages=DIFFUSERS_PACKAGES,
        data=(made_up.image_classes, made_up.stable_diffusion),
        command="python examples/textual_inversion/textual_inversion.py --train_data_dir data/train/class0"
        " --pretrained_model_name_or_path model --resolution 32 --train_batch_size 4"
        " --placeholder_token <toy> --initializer_token a",
    ),
    Program(
        name="sentence-transformers",
        field="text embeddings",
        packages=SENTENCE_PACKAGES,
        command="python drivers/embed.py MultipleNegativesRankingLoss",
    ),
    Program(
        name="sentence-cached",
        field="text embeddings",
        packages=SENTENCE_PACKAGES,
        command="python drivers/embed.py CachedMultipleNegativesRankingLoss",
    ),
    Program(
        name="transformers-ctc",
        field="speech recognition",
        packages=TRANSFORMERS_PACKAGES,
        command="python drivers/transcribe.py",
        true_findings={"loss_scale": "Trainer leaves the division to a model that takes **kwargs, and CTC omits it."},
    ),
    Program(
        name="transformers-mlm",
        field="language models",
        packages=TRANSFORMERS_PACKAGES,
        command="python drivers/fill_masks.py",
    ),
    Program(
        name="transformers-t5",
        field="translation",
        packages=TRANSFORMERS_PACKAGES,
        command="python drivers/translate.py",
    ),
    Program(
        name="litgpt-lora",
        field="language models",
        # torchmetrics imports transformers if it is there, so it has to suit litgpt's older huggingface-hub.
        packages="litgpt==0.5.13 transformers==5.3.0",
        data=(made_up.instructions, made_up.litgpt_checkpoint),
        command="litgpt finetune_lora model --data JSON --data.json_path data/instructions.json"
        " --data.val_split_fraction 0.1 --data.num_workers 0 --train.global_batch_size 4 --train.micro_batch_size 2"
        " --precision 32-true",
        true_findings={
            "uneven_token_weights": "Each micro-batch's own mean is divided by the number of micro-batches."
        },
    ),
    Program(
        name="nanochat",
        field="language models",
        source=NANOCHAT,
        packages="filelock kernels numpy psutil pyarrow rustbpe tiktoken wandb",
        data=(made_up.text_shards,),
        setup="python -m scripts.tok_train --vocab-size 320",
        # Compiling for a CPU takes minutes.
        variables={"NANOCHAT_BASE_DIR": "data", "TORCHDYNAMO_DISABLE": "1"},
        command="python -m scripts.base_train --depth 2 --head-dim 64 --window-pattern L --max-seq-len 128"
        " --device-batch-size 2 --total-batch-size 512 --eval-tokens 512 --core-metric-every -1 --num-iterations 100",
    ),
    Program(
        name="pykeen",
        field="knowledge graphs",
        packages="pykeen==1.11.1",
        # The package ships this dataset.
        command="pykeen train transe --dataset nations",
    ),
    Program(
        name="keras",
        field="image classification",
        packages="keras==3.16.0",
        variables={"KERAS_BACKEND": "torch"},
        command="python drivers/fit_keras.py",
    ),
    Program(
        name="opacus",
        field="differential privacy",
        packages="opacus==1.6.0",
        command="python drivers/make_private.py",
        true_findings={"wrong_accumulation": "DP-SGD clips each row's gradient and adds noise, on purpose."},
    ),
    Program(
        name="neuralforecast",
        field="time series",
        packages="neuralforecast==3.3.0",
        command="python drivers/forecast.py",
    ),
    Program(
        name="sb3-ppo",
        field="reinforcement learning",
        packages="stable-baselines3==2.9.2",
        command="python drivers/learn_policy.py PPO CartPole-v1",
    ),
    Program(
        name="sb3-dqn",
        field="reinforcement learning",
        packages="stable-baselines3==2.9.2",
        command="python drivers/learn_policy.py DQN CartPole-v1",
    ),
    Program(
        name="sb3-sac",
        field="reinforcement learning",
        packages="stable-baselines3==2.9.2",
        command="python drivers/learn_policy.py SAC Pendulum-v1",
    ),
    Program(
        name="cleanrl-ppo",
        field="reinforcement learning",
        source=CLEANRL,
        packages=CLEANRL_PACKAGES,
        command="python cleanrl/ppo.py",
    ),
    Program(
        name="cleanrl-td3",
        field="reinforcement learning",
        source=CLEANRL,
        packages=CLEANRL_PACKAGES,
        command="python -m cleanrl.td3_continuous_action --env-id Pendulum-v1 --learning-starts 150",
    ),
    *(
        Program(
            name=f"torchtitan-{name}",
            field="pretraining on 4 ranks",
            packages="torchtitan==0.2.2",
            data=(made_up.titan_files,),
            command="python -m torch.distributed.run --standalone --nproc-per-node 4 drivers/titan_on_cpu.py"
            " --model.name llama3 --model.flavor debugmodel --model.hf_assets_path tokenizer --training.dataset c4_test"
            " --training.seq_len 128 --training.local_batch_size 4 --training.steps 10 --lr_scheduler.warmup_steps 2"
            " --training.mixed_precision_param float32" + "".join(f" --parallelism.{axis}_degree 2" for axis in axes),
            true_findings={
                "loss_scale": "A pipeline differentiates the sum over tokens, and divides only what it logs."
            }
            if "pipeline_parallel" in axes
            else {},
        )
        for name, axes in TITAN_MESHES.items()
    ),
]
