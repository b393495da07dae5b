package loadtest_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/tickrelay/tickrelay/client"
	"github.com/tickrelay/tickrelay/loadtest"
)

// Eight bots on lossy links send ordered messages through a relay that the test starts.
func ExampleRun() {
	report, err := loadtest.Run(context.Background(), loadtest.Config{
		Bots: 8, Rate: 30, Mode: "ordered", Warmup: 100 * time.Millisecond, Duration: time.Second,
		Conditions: client.Conditions{Loss: 0.1},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("delivered %.0f%%, broken promises: %v\n", 100*report.Delivered, report.Broken())
	// Output: delivered 100%, broken promises: false
}
