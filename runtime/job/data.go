package job

// DataSummary describes the training rows as the trainer saw them.
type DataSummary struct {
	Rows              int     `json:"rows"` // samples trained on
	DroppedRows       int     `json:"dropped_rows"`
	TruncatedRows     int     `json:"truncated_rows"`
	Tokens            int     `json:"tokens"`
	SupervisedTokens  int     `json:"supervised_tokens"`
	PackingEfficiency float64 `json:"packing_efficiency"` // real tokens ÷ (rows or packs × sequence_len)
}
