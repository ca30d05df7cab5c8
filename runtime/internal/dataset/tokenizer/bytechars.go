package tokenizer

import "strings"

// Byte-level vocabularies write each byte as a visible character: a visible Latin-1 byte
// as itself, and the others as the characters from U+0100 on, in order.
var byteToChar, charToByte = func() (toChar [256]rune, toByte map[rune]byte) {
	toByte = map[rune]byte{}
	spare := rune(0x100)
	for b := range rune(256) {
		toChar[b] = b
		if b <= ' ' || (0x7F <= b && b <= 0xA0) || b == 0xAD {
			toChar[b] = spare
			spare++
		}
		toByte[toChar[b]] = byte(b)
	}
	return toChar, toByte
}()

func toByteChars(text string) string {
	var token strings.Builder
	for _, b := range []byte(text) {
		token.WriteRune(byteToChar[b])
	}
	return token.String()
}

// fromByteChars returns a token as it is if it holds other characters, as added tokens may.
func fromByteChars(token string) string {
	text := make([]byte, 0, len(token))
	for _, char := range token {
		b, ok := charToByte[char]
		if !ok {
			return token
		}
		text = append(text, b)
	}
	return string(text)
}
