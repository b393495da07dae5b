// Package rawudp holds the project's unsafe code and raw system calls: batched
// UDP receives and sends, their control messages, and the reads and writes of polled
// TCP sockets. It is empty except on Linux.
package rawudp
