package model

import (
	"cmp"
	"maps"
	"math"
	"slices"
)

// rope is a rotary embedding's settings, worked out.
type rope struct {
	frequencies []float64 // radians per position, for each pair of features
	amplitude   float64
	// Beyond limit tokens, if set, the setting limitedBy makes the frequencies depend on the batch.
	limit     int
	limitedBy string
}

const originalLength = "original_max_position_embeddings"

var ropeKeys = []string{
	"rope_type", "type", "rope_theta", "partial_rotary_factor", "factor", originalLength,
	"low_freq_factor", "high_freq_factor", "attention_factor", "beta_fast", "beta_slow", "mscale", "mscale_all_dim",
	"truncate", "short_factor", "long_factor", "finetuned",
}

// ropeSection is rope_scaling in transformers 4, and rope_parameters in 5.
func ropeSection(c config) config {
	if section := c.section("rope_scaling"); len(section.values) > 0 {
		return section
	}
	return c.section("rope_parameters")
}

// readRope takes the base and the rotated share of a head that apply if the section names none.
func readRope(c config, a *Architecture, base, share float64) rope {
	return readSoleRope(c, ropeSection(c), a, base, share)
}

// readSoleRope reads a section that serves every layer. The config's own original length comes before the section's.
func readSoleRope(c, section config, a *Architecture, base, share float64) rope {
	original := c.sizeOr(originalLength, section.sizeOr(originalLength, a.maxPositions))
	return ropeSettings{section, base, share, original, nullable(section, "truncate", true)}.workOut(c, a)
}

// readLayerTypeRope reads the section of one type of layer. As in transformers, the original length
// counts only inside the section, and YaRN's truncate only beside it.
func readLayerTypeRope(c, section config, a *Architecture, base float64) rope {
	section.only("partial_rotary_factor", 1.0)
	truncate := nullable(c.section("rope_parameters"), "truncate", true)
	return ropeSettings{section, base, 1, section.sizeOr(originalLength, a.maxPositions), truncate}.workOut(c, a)
}

// ropeSettings is a section, and the settings that may come from outside it.
type ropeSettings struct {
	section     config
	base, share float64 // if the section names none
	original    int
	truncate    bool
}

func (s ropeSettings) workOut(c config, a *Architecture) rope {
	section := s.section
	if c.err() != nil {
		return rope{} // the head's size may be a stand-in
	}
	for _, key := range slices.Sorted(maps.Keys(section.values)) {
		if !slices.Contains(ropeKeys, key) {
			section.only(key, nil)
		}
	}
	base := setting(section, "rope_theta", s.base)
	width := int(float64(a.HeadSize) * setting(section, "partial_rotary_factor", s.share))
	if width < 2 || width > a.HeadSize || width%2 != 0 || base <= 0 {
		c.complain("rope_parameters", "rotate %d features of heads of %d, with base %g; the count must be even and the base positive", width, a.HeadSize, base)
		return rope{}
	}
	r := rope{frequencies: geometricFrequencies(base, width), amplitude: 1}
	original := float64(s.original)
	stretch := setting(section, "factor", float64(a.maxPositions)/original)

	switch kind := setting(section, "rope_type", setting(section, "type", "default")); kind {
	case "default":
	case "linear":
		r.stretch(required(section, "factor", 1.0), func(int) float64 { return 1 })
	case "dynamic":
		r.limit, r.limitedBy = a.maxPositions, "dynamic RoPE scaling"
	case "llama3":
		low, high := required(section, "low_freq_factor", 1.0), required(section, "high_freq_factor", 4.0)
		r.stretch(required(section, "factor", 1.0), func(pair int) float64 {
			return 1 - ramp(original*r.frequencies[pair]/(2*math.Pi), low, high)
		})
	case "yarn":
		r.applyYarn(section, base, original, stretch, s.truncate)
	case "longrope":
		r.applyLongRope(section, original, stretch)
	default:
		section.complain("rope_type", "is %q, which is not implemented", kind)
	}
	return r
}

// geometricFrequencies is base^(-2k/width) for each pair k, rounded as PyTorch's fp32 rounds it.
func geometricFrequencies(base float64, width int) []float64 {
	frequencies := make([]float64, (width+1)/2)
	for k := range frequencies {
		frequencies[k] = float64(1 / float32(math.Pow(base, float64(float32(2*k)/float32(width)))))
	}
	return frequencies
}

// stretch moves each frequency the given share of the way to being divided by factor.
func (r *rope) stretch(factor float64, share func(pair int) float64) {
	for pair := range r.frequencies {
		s := share(pair)
		r.frequencies[pair] *= 1 - s + s/factor
	}
}

// ramp rises from 0 at low to 1 at high.
func ramp(x, low, high float64) float64 { return min(1, max(0, (x-low)/cmp.Or(high-low, 0.001))) }

func (r *rope) applyYarn(section config, base, original, factor float64, truncate bool) {
	width := float64(2 * len(r.frequencies))
	pairTurning := func(key string, fallback float64) float64 {
		turns := cmp.Or(setting(section, key, 0.0), fallback)
		return width * math.Log(original/(turns*2*math.Pi)) / (2 * math.Log(base))
	}
	low, high := pairTurning("beta_fast", 32), pairTurning("beta_slow", 1)
	if truncate {
		low, high = math.Floor(low), math.Ceil(high)
	}
	r.stretch(factor, func(pair int) float64 { return ramp(float64(pair), max(low, 0), min(high, width-1)) })

	gain := func(strength float64) float64 { return 1 + 0.1*strength*math.Log(max(1, factor)) }
	amplitude := gain(1)
	if own, all := setting(section, "mscale", 0.0), setting(section, "mscale_all_dim", 0.0); own != 0 && all != 0 {
		amplitude = gain(own) / gain(all)
	}
	r.amplitude = setting(section, "attention_factor", amplitude)
}

func (r *rope) applyLongRope(section config, original, factor float64) {
	divisors := required[[]float64](section, "short_factor", nil)
	if len(divisors) != len(r.frequencies) {
		section.complain("short_factor", "has %d entries for %d pairs of features", len(divisors), len(r.frequencies))
		return
	}
	for pair, divisor := range divisors {
		r.frequencies[pair] /= divisor
	}
	r.amplitude = setting(section, "attention_factor", math.Sqrt(1+math.Log(max(1, factor))/math.Log(original)))
	r.limit, r.limitedBy = int(original), "longrope's long_factor"
}
