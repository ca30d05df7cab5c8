package train

import (
	"testing"

	"github.com/gomlx/gomlx/pkg/core/dtypes"
	"github.com/gomlx/gomlx/pkg/core/shapes"

	"github.com/trainspec/trainspec/runtime/internal/native/xla/device"
)

func TestAStepThatEnlargesTheCardsPoolIsNotTimed(t *testing.T) {
	d := testDevice(t)
	if d.Kind != device.CUDA {
		t.Skip("needs TRAINSPEC_TEST_DEVICE=cuda")
	}
	s, err := d.NewSession(1, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	allocate := func() { s.Zero(s.Declare(shapes.Make(dtypes.Float32, 1<<24), device.Replicated)) }
	allocate()
	if s.PoolBytes() < s.LiveBytes() {
		t.Fatalf("a pool of %d bytes holds %d", s.PoolBytes(), s.LiveBytes())
	}

	speed := speedometer{session: s}
	speed.start()
	for pool := s.PoolBytes(); s.LiveBytes() <= pool && s.Err() == nil; {
		allocate()
	}
	speed.lap(1000)
	speed.lap(7)
	if s.Err() != nil || speed.cold.tokens != 1000 || speed.warm.tokens != 7 {
		t.Errorf("%d tokens were left out and %d timed, with the error %v", speed.cold.tokens, speed.warm.tokens, s.Err())
	}
}
