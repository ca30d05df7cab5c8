package model

import (
	"cmp"
	"slices"
	"strings"

	"github.com/gomlx/gomlx/pkg/core/dtypes"
	"github.com/gomlx/gomlx/pkg/core/graph"

	"github.com/trainspec/trainspec/runtime/internal/native/routing"
	"github.com/trainspec/trainspec/runtime/job"
)

// The named outputs of a layer with experts. Each has a sum over the tokens for each expert.
const (
	ExpertTokens      = "expert_tokens"
	ExpertProbability = "expert_probability"
)

const mostExperts = 1024

// experts describes a mixture, in which each token goes through a few of many MLPs.
type experts struct {
	count, perToken, width int
	// renormalises makes the chosen experts' probabilities add up to 1.
	renormalises bool
	// balancing is the coefficient of the balancing loss, or nil if the config does not ask for that.
	balancing *float64
}

func readExperts(c config, e experts) experts {
	key := "num_local_experts"
	if e.count = c.sizeOr(key, e.count); c.has("num_experts") {
		key = "num_experts"
	}
	e.count = c.checkSize(key, setting(c, key, e.count), mostExperts)
	e.perToken = c.checkSize("num_experts_per_tok", setting(c, "num_experts_per_tok", e.perToken), e.count)
	if setting(c, "output_router_logits", false) {
		e.balancing = new(setting(c, "router_aux_loss_coef", 0.001))
	}
	return e
}

func describeExperts(m *job.Model, countKey string, values object) object {
	values[countKey], values["num_experts_per_tok"] = cmp.Or(m.NumExperts, 4), cmp.Or(m.NumExpertsPerTok, 2)
	values["output_router_logits"], values["router_aux_loss_coef"] = m.RouterAuxLossCoef > 0, m.RouterAuxLossCoef
	return values
}

// HasExperts reports whether any layer has.
func (a *Architecture) HasExperts() bool {
	return slices.ContainsFunc(a.layers, func(kind layerKind) bool { return kind.hasExperts })
}

// AdaptsExperts reports whether LoRA reaches an expert or a router, neither of which is a linear module in transformers 5.
func (m *Model) AdaptsExperts() bool {
	return m.HasExperts() && slices.ContainsFunc(m.adapted, func(a adapter) bool { return a.base.stacked || strings.HasSuffix(a.module, "."+m.names.router) })
}

// Balancing gives the coefficient of the balancing loss, if the config asks for that, and how many experts take each token.
func (a *Architecture) Balancing() (coefficient float64, perToken int, asked bool) {
	if a.experts.balancing == nil || !a.HasExperts() {
		return 0, 0, false
	}
	return *a.experts.balancing, a.experts.perToken, true
}

// mixture routes each token, runs the experts on blocks of tokens, and adds their weighted outputs up.
func (b *builder) mixture() part {
	router := b.linear(b.names.router, b.Hidden, b.experts.count, false, b.initSpread)
	b.stack = b.experts.count
	expert := b.mlp(b.names.expert, b.experts.width)
	b.stack, b.stage.Outputs = 0, []string{ExpertTokens, ExpertProbability}

	return func(p *Pass, x *graph.Node) *graph.Node {
		flat := func(x *graph.Node) *graph.Node { return graph.Reshape(x, x.Shape().Dim(0), -1, x.Shape().Dim(-1)) }
		perToken := func(x *graph.Node) *graph.Node { return graph.Reshape(x, x.Shape().Dim(0), -1, 1) }
		logits := widen(flat(p.Keep(router.apply(p, x))))
		present := widen(graph.IsPositive(perToken(p.Tokens.Sample)))
		plan := routing.New(p.Trace, graph.StopGradient(logits), present, b.experts.perToken)

		probabilities := graph.Softmax(logits, -1)
		p.Outputs[ExpertTokens], p.Outputs[ExpertProbability] = plan.Counts, graph.ReduceSum(graph.Mul(probabilities, present), 1)
		gates := plan.OfChosen(probabilities)
		if b.experts.renormalises {
			gates = graph.Div(gates, graph.ReduceAndKeep(gates, graph.ReduceSum, -1))
		}

		inBlocks := *p
		inBlocks.Experts = plan.Experts
		inBlocks.Tokens.Key = graph.Bitcast(graph.Squeeze(plan.Spread(graph.Bitcast(perToken(p.Tokens.Key), dtypes.Int32)), -1), dtypes.Uint32)
		outputs := widen(plan.Collect(expert(&inBlocks, plan.Spread(flat(x)))))
		return lower(p, graph.Reshape(graph.ReduceSum(graph.Mul(outputs, graph.InsertAxes(gates, -1)), 2), x.Shape().Dimensions...))
	}
}

// HasExperts reports whether some layer routes its tokens.
func (m *Model) HasExperts() bool {
	return slices.ContainsFunc(m.Weights, func(w *Weight) bool { return w.stacked })
}
