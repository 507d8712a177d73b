// goroutines MILLISECONDS - keep several small stacks busy that long, and change ids meanwhile.
package main

import (
	"os"
	"strconv"
	"sync"
	"syscall"
	"time"
)

//go:noinline
func work(depth int) int {
	if depth < 2 {
		return depth
	}
	return work(depth-1) + work(depth-2)
}

func main() {
	milliseconds, _ := strconv.Atoi(os.Args[1])
	end := time.Now().Add(time.Duration(milliseconds) * time.Millisecond)
	var group sync.WaitGroup

	for i := 0; i < 8; i++ {
		group.Add(1)
		go func() {
			for time.Now().Before(end) {
				work(20)
			}
			group.Done()
		}()
	}
	if syscall.Setgid(os.Getgid()) != nil {
		os.Exit(1)
	}
	group.Wait()
	os.Stdout.WriteString("done\n")
}
