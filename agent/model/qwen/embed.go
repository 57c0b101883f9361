package qwen

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/openai/openai-go/v3"

	"deputy/agent/model"
)

// maxEmbedded keeps a text under DashScope's 8,192 tokens an input, even at one token a byte.
const maxEmbedded = 8000

// Embedder returns the configured embedding model, or nil if there is none.
func (c *Client) Embedder() model.Embedder {
	if !c.config.Embeds() {
		return nil
	}
	return embedder{c, c.config.Embedding}
}

type embedder struct {
	client *Client
	config model.Embedding
}

func (e embedder) Name() string {
	if e.config.Dimensions > 0 {
		return fmt.Sprintf("%s/%d", e.config.Name, e.config.Dimensions)
	}
	return e.config.Name
}

func (e embedder) Embed(ctx context.Context, texts []string) ([][]float32, error) {
	vectors := make([][]float32, 0, len(texts))
	for batch := range slices.Chunk(texts, e.config.Batch) {
		some, err := e.batch(ctx, batch)
		if err != nil {
			return nil, e.client.explain(err, e.config.Name)
		}
		vectors = append(vectors, some...)
	}
	return vectors, nil
}

func (e embedder) batch(ctx context.Context, texts []string) ([][]float32, error) {
	ctx, cancel := context.WithTimeout(ctx, e.client.config.Deadline)
	defer cancel()
	params := openai.EmbeddingNewParams{Model: e.config.Name, EncodingFormat: openai.EmbeddingNewParamsEncodingFormatFloat}
	if e.config.Dimensions > 0 {
		params.Dimensions = openai.Int(int64(e.config.Dimensions))
	}
	for _, text := range texts { // an empty input is refused
		params.Input.OfArrayOfStrings = append(params.Input.OfArrayOfStrings, cmp.Or(strings.ToValidUTF8(text[:min(len(text), maxEmbedded)], ""), " "))
	}
	answer, err := e.client.embeddings.New(ctx, params)
	if err != nil {
		return nil, err
	}
	if answer == nil || len(answer.Data) != len(texts) {
		return nil, fmt.Errorf("it did not give one vector for each of %d texts", len(texts))
	}
	slices.SortStableFunc(answer.Data, func(a, b openai.Embedding) int { return cmp.Compare(a.Index, b.Index) })
	vectors := make([][]float32, len(texts))
	for i, d := range answer.Data {
		vectors[i] = make([]float32, len(d.Embedding))
		for j, x := range d.Embedding {
			vectors[i][j] = float32(x)
		}
	}
	return vectors, nil
}
