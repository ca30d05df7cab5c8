package record

import (
	"slices"

	"github.com/trainspec/trainspec/runtime/job"
)

// Policy holds what a micro-batch's tokens scored in the trained call, and in the calls without gradients that had the same tokens.
// Each list has a value for each position, which is about the token after it. It is NaN, or -1, where nothing is known.
type Policy struct {
	// LogProbs and Logits are at the temperature that the loss uses. A logit is taken less the mean of its position's.
	LogProbs   Floats    `json:"log_probs"`
	Logits     Floats    `json:"logits"`
	DrawsNoise bool      `json:"draws_noise"`
	Sampler    *Scores   `json:"sampler"`
	Scorers    []*Scores `json:"scorers"`
	// Alternatives are tried on TokensTried tokens, where the sampler's probabilities were not seen.
	Alternatives []Alternative `json:"alternatives"`
	TokensTried  int           `json:"tokens_tried"`
}

func (p *Policy) check(positions int) error {
	lengths := []int{len(p.LogProbs), len(p.Logits)}
	for _, s := range append(slices.Clip(p.Scorers), p.Sampler) {
		if s != nil {
			lengths = append(lengths, len(s.LogProbs), len(s.Logits), len(s.Marks))
		}
	}
	return require(slices.Min(lengths) == positions && slices.Max(lengths) == positions && !slices.Contains(p.Scorers, nil), "a policy's scores are not whole")
}

// Scores are those of one network that gets no gradient: a sampler, a reference, a teacher, or the trained one itself.
type Scores struct {
	Network `json:"network"`
	// LogProbs are those that a sampler drew with, or else at the temperature that the loss last used. Logits have no temperature.
	LogProbs Floats `json:"log_probs"`
	Logits   Floats `json:"logits"`
	// Marks has for a sampler the index in Process.Sampled of the row, and otherwise the likeliest token.
	Marks []int `json:"marks"`
	// StepsSince is the most optimiser steps that lie between one of its calls and the trained call.
	StepsSince int `json:"steps_since"`
	// IsRepeated is set if two of its calls, with no step between them, had all the same tokens.
	IsRepeated bool `json:"is_repeated"`
}

// Network is a module, with those of its parts that a call used. An adapter that is switched off makes another network.
type Network struct {
	Number int             `json:"number"`
	Module string          `json:"module"`
	At     *job.SourceLine `json:"at"`
	// Trained is the share of the trained modules that it uses.
	Trained Number `json:"trained"`
	// Digest is of some of its weights.
	Digest     int64 `json:"digest"`
	IsHalf     bool  `json:"is_half"`
	DrawsNoise bool  `json:"draws_noise"`
}

// Alternative is another way in which the trained tokens may have been drawn. One of its settings is not 0.
type Alternative struct {
	Temperature Number `json:"temperature"`
	TopK        int    `json:"top_k"`
	TopP        Number `json:"top_p"`
	// Evidence is the log of how many times likelier that makes the tokens.
	Evidence Number `json:"evidence"`
}

// Rollout is one run of a sampler.
type Rollout struct {
	Rows []*SampledRow `json:"rows"`
	// Temperature and Choices, the tokens that could be drawn, are medians. They are nil if no probabilities were seen.
	Temperature *Number `json:"temperature"`
	Choices     *int    `json:"choices"`
	// IsReshaped is set if no one temperature explains the probabilities, as under a repetition penalty.
	IsReshaped bool `json:"is_reshaped"`
	Vocabulary int  `json:"vocabulary"`
	// HasMask is set if the model was given anything that may mark padding.
	HasMask bool            `json:"has_mask"`
	At      *job.SourceLine `json:"at"`
}

// SampledRow has a prompt without what a mask hides, and what followed.
type SampledRow struct {
	Prompt  []int    `json:"prompt"`
	Tokens  []int    `json:"tokens"`
	Rollout *Rollout `json:"-"`
}

func (r *Rollout) addTo(p *Process) error {
	if err := require(!slices.Contains(r.Rows, nil), "a rollout lacks a row"); err != nil {
		return err
	}
	for _, row := range r.Rows {
		row.Rollout, p.Sampled = r, append(p.Sampled, row)
	}
	return nil
}

// ScoredRow is a row of tokens to which the model gives one number, as a reward model does.
type ScoredRow struct {
	IDs []int `json:"ids"`
	// Weight is positive if the loss pushes that number up.
	Weight Number `json:"weight"`
}

// Preferences are the answers that the script's own data calls chosen or rejected.
type Preferences struct {
	Answers []Preference `json:"answers"`
}

// Preference is an answer, with its prompt if that is known. WasText is set if trainspec has tokenised it.
type Preference struct {
	IDs      []int `json:"ids"`
	IsChosen bool  `json:"is_chosen"`
	WasText  bool  `json:"was_text"`
}
