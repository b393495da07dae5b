// Command main is the Go puppet as a program, so that it can be built with the client of another release.
package main

import (
	"bufio"
	"fmt"
	"log"
	"os"

	"github.com/tickrelay/tickrelay/test/crosstest/gopuppet"
)

// maxLine holds the largest message in base64.
const maxLine = 2 << 20

func main() {
	var puppet gopuppet.Puppet
	commands := bufio.NewScanner(os.Stdin)
	commands.Buffer(nil, maxLine)
	for commands.Scan() {
		events, result := puppet.Exchange(commands.Text())
		for _, event := range events {
			fmt.Println(event)
		}
		fmt.Println("=", result)
	}
	puppet.Close()
	if err := commands.Err(); err != nil {
		log.Fatal(err)
	}
}
