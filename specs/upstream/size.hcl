# Ports of five tests from other projects; docs/upstream.md describes each.
include = ["../common"]

variable "full" {
  description = "Run at the originals' sizes, with their models and datasets."
  type        = bool
  default     = false
}

variable "random_init" {
  description = "At full size, take the models' shapes without their weights."
  type        = bool
  default     = false
}

variable "smollm2" {
  description = "Where the axolotl tests find their model."
  type        = string
  default     = "HuggingFaceTB/SmolLM2-135M"
}

variable "alpaca" {
  description = "Where the axolotl tests find their rows, and which they take."
  type        = object({ source = string, split = string })
  default     = { source = "tatsu-lab/alpaca", split = "train[:10%]" }
}

locals {
  # Loss ceilings and the watchdog mean something only with pretrained weights.
  pretrained = var.full && !var.random_init
}

model "smollm2" {
  source      = var.smollm2
  pad_token   = "<|endoftext|>"
  random_init = var.random_init
}

dataset "alpaca" {
  source = var.alpaca.source
  split  = var.alpaca.split
  format = "alpaca"
}

recipe "axolotl" {
  model                       = var.full ? model.smollm2 : model.tiny
  dataset                     = var.full ? dataset.alpaca : dataset.instructions
  gradient_accumulation_steps = 2
  learning_rate               = 1e-5
  lr_scheduler                = "cosine"
}
