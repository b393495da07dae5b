// Package rawudp holds the project's unsafe code and raw system calls: batched
// UDP receives and sends, and their control messages. It is empty except on Linux.
package rawudp
