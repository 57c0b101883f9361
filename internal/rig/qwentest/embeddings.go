package qwentest

import (
	"cmp"
	"encoding/json"
	"hash/crc32"
	"math"
	"net/http"
	"slices"
	"strings"
	"unicode"
)

// Vector is the embedding that the server gives a text: its words, hashed, so that texts with the same words lie close.
func Vector(text string, dimensions int) []float32 {
	vector := make([]float32, dimensions)
	for word := range strings.FieldsFuncSeq(strings.ToLower(text), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }) {
		vector[int(crc32.ChecksumIEEE([]byte(word))>>1)%dimensions]++
	}
	var squares float64
	for _, x := range vector {
		squares += float64(x * x)
	}
	if squares == 0 {
		vector[0], squares = 1, 1
	}
	for i := range vector {
		vector[i] /= float32(math.Sqrt(squares))
	}
	return vector
}

func (s *Server) embed(w http.ResponseWriter, body []byte) {
	var r struct {
		Model      string
		Input      []string
		Dimensions int
	}
	unfit := func(text string) bool { return text == "" || len(text) > 8192 && Tokens(text) > 8192 }
	switch err := json.Unmarshal(body, &r); {
	case err != nil || r.Model == "" || len(r.Input) == 0 || r.Dimensions < 0:
		s.refuse(w, invalid("A model and a list of inputs are required"))
	case s.options.Dialect == DashScope && len(r.Input) > 10:
		s.refuse(w, invalid("The batch size should not be larger than 10"))
	case slices.ContainsFunc(r.Input, unfit):
		s.refuse(w, invalid("The range of input length should be [1, 8192]"))
	default:
		var data []object
		for i, text := range r.Input {
			data = append(data, object{"object": "embedding", "index": i, "embedding": Vector(text, cmp.Or(r.Dimensions, 1024))})
		}
		write(w, http.StatusOK, object{"object": "list", "model": r.Model, "data": data})
	}
}
