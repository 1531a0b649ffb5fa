//go:build agents

package tests

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
)

// The mock models all play the same part. Asked for a task, they call the agent's
// shell tool with its script; shown a tool's result, they answer modelDone.
const modelDone = "The mock model is done."

// modelTask wraps a script in a prompt, in a form that no agent's quoting changes.
func modelTask(script string) string { return "task-" + hex.EncodeToString([]byte(script)) }

// modelTurn returns the script to run now, or "" if it is time to answer.
func modelTurn(r *http.Request, shellTool, resultMark string) string {
	data, _ := io.ReadAll(r.Body)
	body := string(data)
	task := regexp.MustCompile(`task-((?:[0-9a-f]{2}){4,})`).FindStringSubmatch(body)
	if task == nil || !strings.Contains(body, shellTool) || strings.Contains(body, resultMark) {
		return ""
	}
	script, _ := hex.DecodeString(task[1])
	return string(script)
}

type modelObject = map[string]any

func modelJSON(value any) string {
	data, _ := json.Marshal(value)
	return string(data)
}

func modelEvents(w http.ResponseWriter, events ...modelObject) {
	w.Header().Set("Content-Type", "text/event-stream")
	for _, event := range events {
		if kind, ok := event["type"]; ok {
			_, _ = fmt.Fprintf(w, "event: %s\n", kind)
		}
		_, _ = fmt.Fprintf(w, "data: %s\n\n", modelJSON(event))
		_ = http.NewResponseController(w).Flush()
	}
}

func anthropicModel(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path != "/v1/messages" {
		_, _ = io.WriteString(w, "{}")
		return
	}
	block, delta, stop := modelObject{"type": "text", "text": ""}, modelObject{"type": "text_delta", "text": modelDone}, "end_turn"
	if script := modelTurn(r, `"name":"Bash"`, `"type":"tool_result"`); script != "" {
		block = modelObject{"type": "tool_use", "id": "toolu_1", "name": "Bash", "input": modelObject{}}
		delta, stop = modelObject{"type": "input_json_delta", "partial_json": modelJSON(modelObject{"command": script})}, "tool_use"
	}
	usage := modelObject{"input_tokens": 1, "output_tokens": 1}
	modelEvents(w,
		modelObject{"type": "message_start", "message": modelObject{
			"id": unique("msg_"), "type": "message", "role": "assistant", "model": "mock", "content": []any{}, "usage": usage,
		}},
		modelObject{"type": "content_block_start", "index": 0, "content_block": block},
		modelObject{"type": "content_block_delta", "index": 0, "delta": delta},
		modelObject{"type": "content_block_stop", "index": 0},
		modelObject{"type": "message_delta", "delta": modelObject{"stop_reason": stop}, "usage": usage},
		modelObject{"type": "message_stop"})
}

func openAIModel(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.Header.Get("Upgrade") != "":
		w.WriteHeader(http.StatusUpgradeRequired) // which sends Codex from WebSockets to plain requests
		return
	case r.URL.Path != "/v1/responses":
		http.NotFound(w, r)
		return
	}
	item := modelObject{"type": "message", "role": "assistant", "content": []any{modelObject{"type": "output_text", "text": modelDone}}}
	if script := modelTurn(r, `"name":"exec_command"`, `"type":"function_call_output"`); script != "" {
		arguments := modelObject{"cmd": script, "yield_time_ms": 30000}
		item = modelObject{"type": "function_call", "call_id": "call_1", "name": "exec_command", "arguments": modelJSON(arguments)}
	}
	response := modelObject{"id": unique("resp_")}
	modelEvents(w,
		modelObject{"type": "response.created", "response": response},
		modelObject{"type": "response.output_item.done", "item": item},
		modelObject{"type": "response.completed", "response": response})
}

func googleModel(w http.ResponseWriter, r *http.Request) {
	if !strings.HasSuffix(r.URL.Path, ":streamGenerateContent") {
		http.NotFound(w, r)
		return
	}
	part := modelObject{"text": modelDone}
	if script := modelTurn(r, `"name":"run_shell_command"`, `"functionResponse"`); script != "" {
		part = modelObject{"functionCall": modelObject{"name": "run_shell_command", "args": modelObject{"command": script}}}
	}
	modelEvents(w, modelObject{"candidates": []any{
		modelObject{"content": modelObject{"role": "model", "parts": []any{part}}, "finishReason": "STOP"},
	}})
}
