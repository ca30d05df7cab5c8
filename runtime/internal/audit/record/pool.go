package record

import (
	"hash/maphash"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// samplePool has equal Floats share their memory. Most of many ranks' samples are those of a replica, or all zeros.
type samplePool struct {
	option json.Options
	seeds  [2]maphash.Seed
	known  sync.Map
}

func newSamplePool() *samplePool {
	pool := &samplePool{seeds: [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}}
	pool.option = json.WithUnmarshalers(json.UnmarshalFromFunc(pool.read))
	return pool
}

func (pool *samplePool) read(tokens *jsontext.Decoder, into *Floats) error {
	text, err := tokens.ReadValue()
	if err != nil {
		return err
	}
	key := [2]uint64{maphash.Bytes(pool.seeds[0], text), maphash.Bytes(pool.seeds[1], text)}
	if known, has := pool.known.Load(key); has {
		*into = known.(Floats)
	} else if err = into.UnmarshalJSON(text); err == nil {
		pool.known.Store(key, *into)
	}
	return err
}
