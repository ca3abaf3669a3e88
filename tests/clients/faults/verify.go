// Checks checkpoints and proofs with the Go project's own code for signed notes and RFC 6962 trees.
package main

import (
	"encoding/json"
	"errors"
	"log"
	"os"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func open(checkpoint, key string) (int64, tlog.Hash) {
	verifier, err := note.NewVerifier(key)
	check(err)
	opened, err := note.Open([]byte(checkpoint), note.VerifierList(verifier))
	check(err)
	lines := strings.Split(opened.Text, "\n")
	if lines[0] != verifier.Name() {
		check(errors.New("the origin is not the key's name"))
	}
	size, err := strconv.ParseInt(lines[1], 10, 64)
	check(err)
	root, err := tlog.ParseHash(lines[2])
	check(err)
	return size, root
}

func main() {
	var claim struct {
		Key, Checkpoint string
		// With Hashes, either an event that the checkpoint includes or a checkpoint that it extends.
		Seq     int64
		Entry   []byte
		Earlier string
		Hashes  []tlog.Hash
	}
	check(json.NewDecoder(os.Stdin).Decode(&claim))
	size, root := open(claim.Checkpoint, claim.Key)
	if claim.Seq > 0 {
		check(tlog.CheckRecord(claim.Hashes, size, root, claim.Seq-1, tlog.RecordHash(claim.Entry)))
	}
	if claim.Earlier != "" {
		oldSize, oldRoot := open(claim.Earlier, claim.Key)
		check(tlog.CheckTree(claim.Hashes, size, root, oldSize, oldRoot))
	}
}
