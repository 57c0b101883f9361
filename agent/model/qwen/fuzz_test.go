package qwen

import (
	"encoding/json"
	"testing"
)

func FuzzAReplyIsReadOrRefused(f *testing.F) {
	f.Add(`<think>hm</think><tool_call>{"name":"a","arguments":{"b":1}}</tool_call>`, `[]`)
	f.Add("<tool_call><function=a><parameter=b>\n1\n</parameter></function>", `null`)
	f.Add("", `[{"function":{"name":"a","arguments":"{}"}},{"function":{"name":"a","arguments":{}}}]`)
	f.Fuzz(func(t *testing.T, content, calls string) {
		quoted, _ := json.Marshal(content)
		reply, err := readMessage(`{"content":`+string(quoted)+`,"tool_calls":`+calls+`}`, 1)
		ids := map[string]bool{"": true}
		for _, call := range reply.Calls {
			if ids[call.ID] || err != nil {
				t.Errorf("%+v, %v", reply, err)
			}
			ids[call.ID] = true
		}
	})
}
