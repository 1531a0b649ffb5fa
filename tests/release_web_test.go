package tests

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
)

// A webClient asks a dashboard as the release's page does, and notes the keys of the answers.
type webClient struct {
	t           *testing.T
	host, token string
	keys        jsonKeys
}

func newWebClient(t *testing.T, who person, keys jsonKeys) webClient {
	t.Helper()
	address := startDashboard(t, who)
	return webClient{t: t, host: address.Host, token: strings.TrimPrefix(address.Fragment, "token="), keys: keys}
}

func (c webClient) request(method, path, body string, status int) *http.Response {
	c.t.Helper()
	req, err := http.NewRequestWithContext(c.t.Context(), method, "http://"+c.host+path, strings.NewReader(body))
	must(c.t, err)
	req.Header.Set("Authorization", "Bearer "+c.token)
	resp, err := (&http.Client{Timeout: 2 * patience}).Do(req)
	must(c.t, err)
	c.t.Cleanup(func() { resp.Body.Close() })
	if resp.StatusCode != status {
		text, _ := io.ReadAll(resp.Body)
		c.t.Fatalf("%s %s %s: want status %d, got %s: %s", method, path, body, status, resp.Status, text)
	}
	mediaType, _, _ := strings.Cut(resp.Header.Get("Content-Type"), ";")
	c.keys[fmt.Sprintf("%s %s %d: sends %s", method, path, status, mediaType)] = true
	return resp
}

func (c webClient) post(route, body string, status int) {
	c.t.Helper()
	answer, err := io.ReadAll(c.request(http.MethodPost, "/api/"+route, body, status).Body)
	must(c.t, err)
	c.keys.add(c.t, fmt.Sprintf("POST /api/%s %d", route, status), string(answer))
}

// useEveryRoute leaves out the feed, the answer to a question, and root's audit.
func (c webClient) useEveryRoute(p *project) {
	c.t.Helper()
	name := fmt.Sprintf("%q", p.name)
	c.request(http.MethodGet, "/", "", 200)
	c.post("viewer", "{}", 200)
	c.post("projects", "{}", 200)
	c.post("project", name, 200)
	c.post("sessions", "{}", 200)
	c.post("drafts", name, 200)
	c.post("diff", `{"project":`+name+`,"draft":"fix"}`, 200)
	c.post("allow", `{"project":`+name+`,"hosts":["new.example.com"]}`, 200)
	c.post("revoke", `{"project":`+name+`,"hosts":["new.example.com"]}`, 200)
	id := p.owner.agentuser(c.t, "run", p.name, "--detach", "--", "sleep", "600").text()
	c.post("stop", fmt.Sprintf("%q", id), 200)

	c.post("audit", "{}", 422)
	c.post("project", "{", 400)
	c.token = "wrong"
	c.post("projects", "{}", 401)
}

// followFeedUntilTheServiceStops has the feed send each kind of line: the past,
// the sessions, a question, which it answers, and the failure that ends it.
func (c webClient) followFeedUntilTheServiceStops(p *project) {
	c.t.Helper()
	lines := bufio.NewScanner(c.request(http.MethodPost, "/api/feed", "{}", 200).Body)
	type item struct {
		Questions []struct{ ID json.RawMessage }
		Failure   any
	}
	next := func() (it item) {
		c.t.Helper()
		if !lines.Scan() {
			c.t.Fatalf("the feed ended without a question or a failure: %v", lines.Err())
		}
		c.keys.add(c.t, "POST /api/feed 200", lines.Text())
		must(c.t, json.Unmarshal(lines.Bytes(), &it))
		return it
	}

	it, unknown := next(), newHost(c.t, nil)
	waiting := p.draft("fix").sshCommand(p.owner, "curl -fsS http://"+unknown.name).start()
	for len(it.Questions) == 0 {
		it = next()
	}
	c.post("answer", fmt.Sprintf(`{"id":%s,"choice":"once"}`, it.Questions[0].ID), 200)
	waiting.wait().prints("hello from " + unknown.name)

	sshStopService(c.t)
	for it.Failure == nil {
		it = next()
	}
}
