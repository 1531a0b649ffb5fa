// Reaper stands in for Ryuk, the container that cleans up after Testcontainers. Like
// Ryuk, it takes label filters on port 8080, and removes the containers that match
// once its client has gone, through the engine's socket that is mounted into it.
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"
)

var engine = http.Client{Transport: &http.Transport{
	DialContext: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("unix", "/var/run/docker.sock")
	},
}}

func main() {
	check(call(http.MethodGet, "/_ping", nil))
	listener, err := net.Listen("tcp", ":8080")
	check(err)
	fmt.Println("Started")
	var labels []string
	for len(labels) == 0 {
		client, err := listener.Accept()
		check(err)
		for lines := bufio.NewScanner(client); lines.Scan(); {
			labels = append(labels, strings.TrimPrefix(lines.Text(), "label="))
			fmt.Fprintln(client, "ACK")
		}
	}
	for _, label := range labels {
		for try := 1; remove(label) != nil && try < 10; try++ { // Ryuk tries again too
			time.Sleep(time.Second)
		}
	}
}

func remove(label string) error {
	filters, err := json.Marshal(map[string][]string{"label": {label}})
	check(err)
	var found []struct {
		ID     string
		Labels map[string]string
	}
	err = call(http.MethodGet, "/containers/json?all=1&filters="+url.QueryEscape(string(filters)), &found)
	for _, container := range found {
		if container.Labels["org.testcontainers.ryuk"] != "true" {
			err = errors.Join(err, call(http.MethodDelete, "/containers/"+container.ID+"?force=1", nil))
		}
	}
	return err
}

func call(method, path string, answer any) error {
	request, err := http.NewRequest(method, "http://engine"+path, nil)
	check(err)
	response, err := engine.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("%s %s: %s", method, path, response.Status)
	} else if answer == nil {
		return nil
	}
	return json.NewDecoder(response.Body).Decode(answer)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
