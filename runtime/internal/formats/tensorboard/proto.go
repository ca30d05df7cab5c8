package tensorboard

import "google.golang.org/protobuf/encoding/protowire"

// Field numbers of the messages Event, SessionLog, Summary, Summary.Value and TensorProto.
const (
	eventWallTime    = 1
	eventStep        = 2
	eventFileVersion = 3
	eventSummary     = 5
	eventSessionLog  = 7

	sessionStatus = 1

	summaryValue = 1

	valueTag    = 1
	valueSimple = 2
	valueTensor = 8

	tensorType    = 1
	tensorContent = 4
	tensorFloats  = 5
	tensorDoubles = 6
	tensorInts    = 7
	tensorInt64s  = 10
)

// message holds each field's occurrences as they are encoded, less any length prefix.
// A repeated number so looks the same whether or not it is packed.
type message map[protowire.Number][][]byte

func parseMessage(data []byte) (message, error) {
	m := message{}
	for len(data) > 0 {
		number, wireType, size := protowire.ConsumeField(data)
		if size < 0 {
			return nil, protowire.ParseError(size)
		}
		_, _, tagSize := protowire.ConsumeTag(data)
		value := data[tagSize:size]
		if wireType == protowire.BytesType {
			value, _ = protowire.ConsumeBytes(value)
		}
		m[number] = append(m[number], value)
		data = data[size:]
	}
	return m, nil
}

// bytes is a field's last occurrence, or nil.
func (m message) bytes(number protowire.Number) []byte {
	if values := m[number]; len(values) > 0 {
		return values[len(values)-1]
	}
	return nil
}

// integer is a varint field, or 0.
func (m message) integer(number protowire.Number) int64 {
	value, _ := protowire.ConsumeVarint(m.bytes(number))
	return int64(value)
}

func appendBytesField(b []byte, number protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(b, number, protowire.BytesType), value)
}
