package record

import (
	"cmp"
	"encoding/hex"
	"slices"

	"github.com/trainspec/trainspec/internal/lists"
)

const maxWorldSize = 1 << 16

// Catalog adds weights, and lists all that optimisers hold.
type Catalog struct {
	Setting   Setting   `json:"setting"`
	Weights   []*Weight `json:"weights"`
	Optimized []int     `json:"optimized"`
}

func (c *Catalog) addTo(p *Process) error {
	s := c.Setting
	err := require(s.Rank >= 0 && s.Rank < s.WorldSize && s.WorldSize <= maxWorldSize && len(s.Models) >= len(p.Models), "the rank or the list of models is impossible")
	for _, w := range c.Weights {
		shard := w.Shard
		err = cmp.Or(err, require(w.Model == -1 || within(w.Model, s.Models), "a weight belongs to no listed model"),
			require(shard == nil || !slices.ContainsFunc(shard.Held, func(i int) bool { return !within(i, w.Initial) }), "a shard lies outside its weight"))
	}
	// A script may leave its process group before its last search.
	if s.WorldSize < p.WorldSize {
		s.Rank, s.WorldSize, s.Mesh = p.Rank, p.WorldSize, p.Mesh
	}
	p.Setting, p.Weights = s, append(p.Weights, c.Weights...)
	if err = cmp.Or(err, s.Mesh.check(s), p.lists(c.Optimized...)); err != nil {
		return err
	}
	for _, number := range c.Optimized {
		p.Weights[number].Optimized, p.HasOptimizer = true, true
	}
	return nil
}

// Setting is what surrounds the weights.
type Setting struct {
	// Torch is PyTorch's version.
	Torch string `json:"torch"`
	// Models holds the class of each outermost module that has a weight of interest.
	Models    []string `json:"models"`
	Rank      int      `json:"rank"`
	WorldSize int      `json:"world_size"`
	Device    string   `json:"device"`
	Layout    Layout   `json:"layout"`
	Mesh      Mesh     `json:"mesh"`
}

// Launch is what the ranks of one training have told each other.
type Launch struct {
	ID string `json:"id"`
	// Hosts has the host of each rank that is watched.
	Hosts map[int]string `json:"hosts"`
}

func (l *Launch) addTo(p *Process) error {
	p.Launch = l
	_, err := hex.DecodeString(l.ID)
	return require(err == nil && l.ID != "", "a launch has no proper id") // it names a folder
}

// Layout is what an adapter says of the way in which a library spreads a model over ranks.
type Layout struct {
	// Name is only for messages.
	Name string `json:"name"`
	// DataParallel is set if a library has been told that the ranks train one model.
	DataParallel bool `json:"data_parallel"`
	// HidesWeights is set if the optimiser holds buffers in which the model's weights could not be found.
	HidesWeights bool `json:"hides_weights"`
}

// Mesh lists, for each kind of parallelism, the ranks that work together with this one. A list is empty without that kind.
type Mesh struct {
	Tensor []int `json:"tensor"`
	// TensorSplitsRows is set if those ranks each bring rows of their own, which they then exchange.
	TensorSplitsRows bool  `json:"tensor_splits_rows"`
	Context          []int `json:"context"`
	// Pipeline is in the order of the stages.
	Pipeline []int `json:"pipeline"`
	// Shards is the number of data-parallel ranks over which the weights, or the optimiser's, are split.
	Shards int `json:"shards"`
}

func (m Mesh) check(s Setting) error {
	isGroup := func(ranks []int) bool {
		return len(ranks) == 0 || slices.Contains(ranks, s.Rank) && slices.Min(ranks) >= 0 && slices.Max(ranks) < s.WorldSize
	}
	return require(isGroup(m.Tensor) && isGroup(m.Context) && isGroup(m.Pipeline) && m.Shards > 0, "a rank lies outside its mesh")
}

// Weight is a parameter tensor, as it was when it was first seen.
type Weight struct {
	Name string `json:"name"`
	// Model indexes Setting.Models. It is -1, and Name is empty, for a tensor that only an optimiser holds.
	Model int `json:"model"`
	// Owner is the class of the module that it belongs to.
	Owner string `json:"owner"`
	// Address is the tensor's id in Python, by which Calls refer to it.
	Address int64 `json:"address"`
	Shape   []int `json:"shape"`
	// Unpacked counts the numbers that bitsandbytes has packed into it, and is 0 for another weight.
	Unpacked  int    `json:"unpacked"`
	DType     string `json:"dtype"`
	Trainable bool   `json:"trainable"`
	// Shard is nil if this rank holds all of it.
	Shard *Shard `json:"shard"`
	// Initial is a sample of its elements. Every sample of a tensor of this size is from the same places.
	Initial Floats `json:"initial"`
	Digest  int64  `json:"digest"`
	// Optimized is set if some optimiser holds it.
	Optimized bool `json:"-"`
}

// Size is the number of elements.
func (w *Weight) Size() int {
	size := 1
	for _, length := range w.Shape {
		size *= length
	}
	return size
}

// Held is the part of a sample that this rank has measured.
func (w *Weight) Held(sample Floats) Floats {
	if w.Shard == nil {
		return sample
	}
	return lists.Map(w.Shard.Held, func(i int) float32 { return sample[i] })
}

// Shard is a part of a weight. Each sample is 0 but at the places in Held.
type Shard struct {
	// Part is the same on the ranks that hold the same elements.
	Part int   `json:"part"`
	Held []int `json:"held"`
}

// Vocabulary holds the special tokens that the script is known to use.
type Vocabulary struct {
	EOS *int `json:"eos"`
	// ScriptKnowsEOS is set if a tokenizer or a constant names it, and not only a model's config.
	ScriptKnowsEOS bool `json:"script_knows_eos"`
	Pad            *int `json:"pad"`
	BOS            *int `json:"bos"`
	// Mask hides a token from a masked language model.
	Mask *int `json:"mask"`
	// Placeholders has what each stands for: "image", "video" or "audio".
	Placeholders map[int]string `json:"placeholders"`
	// Chat is nil without a chat template.
	Chat *ChatMarkers `json:"chat"`
}

// ChatMarkers are the texts that a chat template puts around the turns.
type ChatMarkers struct {
	BeforeFirstQuestion string `json:"before_first_question"`
	BeforeAnswer        string `json:"before_answer"`
	BeforeQuestion      string `json:"before_question"`
	AfterLastAnswer     string `json:"after_last_answer"`
}

// Pieces adds the text of some tokens.
type Pieces struct {
	Text map[int][]byte `json:"text"`
}
