package data

import "cmp"

// The openings of Stanford Alpaca's prompts, which axolotl uses too.
const (
	alpacaOpening = "Below is an instruction that describes a task. " +
		"Write a response that appropriately completes the request."
	alpacaOpeningWithInput = "Below is an instruction that describes a task, paired with an input that provides further context. " +
		"Write a response that appropriately completes the request."
	alpacaHeader = "\n\n### Response:\n"
)

// exchange is a prompt, in Alpaca's words, and its answer.
type exchange struct{ prompt, answer string }

// readAlpaca lets a row's system replace the opening, and its history come first, as LLaMA-Factory does.
func readAlpaca(row fields) ([]exchange, error) {
	instruction, instructionErr := row.text("instruction")
	output, outputErr := row.text("output")
	input, inputErr := row.optionalText("input")
	system, systemErr := row.optionalText("system")
	history, historyErr := readHistory(row)
	if err := cmp.Or(instructionErr, inputErr, outputErr, systemErr, historyErr); err != nil {
		return nil, err
	}
	opening := alpacaOpening
	if input != "" {
		opening, instruction = alpacaOpeningWithInput, instruction+"\n\n### Input:\n"+input
	}
	var exchanges []exchange
	add := func(instruction, answer string) {
		exchanges = append(exchanges, exchange{"\n\n### Instruction:\n" + instruction + alpacaHeader, answer})
	}
	for i := 0; i < len(history); i += 2 {
		add(history[i].text(), history[i+1].text())
	}
	add(instruction, output)
	exchanges[0].prompt = cmp.Or(system, opening) + exchanges[0].prompt
	return exchanges, nil
}

// alpaca tokenises prompts and answers separately, so that no token spans both.
func (e textEncoder) alpaca(row fields) (example, error) {
	var out example
	exchanges, err := readAlpaca(row)
	before, _ := e.tok.Affixes()
	out.add(promptToken, before...)
	for _, x := range exchanges {
		out.add(promptToken, e.tok.Encode(x.prompt)...)
		e.addCompletion(&out, x.answer)
	}
	return out, err
}
