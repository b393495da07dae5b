package steer

import (
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/tickrelay/tickrelay/internal/session"
)

// An ID is hashed by multiplication, so that IDs which differ in only a few bits spread too.
const (
	hashFactor = 0x9e3779b1 // a prime near 2³² divided by the golden ratio
	hashShift  = 16         // the product's high half is the well-mixed one
	wordSize   = 4          // the most that a classic program loads at once
)

func attachClassic(sideFD, lanes int) error {
	program := classicProgram(uint32(lanes))
	filter := unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]}
	err := unix.SetsockoptSockFprog(sideFD, unix.SOL_SOCKET, unix.SO_ATTACH_REUSEPORT_CBPF, &filter)
	return os.NewSyscallError("setsockopt SO_ATTACH_REUSEPORT_CBPF", err)
}

// classicProgram returns a socket's number. Jt and Jf count the instructions that a jump skips.
func classicProgram(lanes uint32) []unix.SockFilter {
	program := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_LEN},
		{Code: unix.BPF_JMP | unix.BPF_JGE | unix.BPF_K, K: session.MinClientPacket, Jf: 2},
		{Code: unix.BPF_LD | unix.BPF_B | unix.BPF_ABS, K: flagsOffset},
		{Code: unix.BPF_JMP | unix.BPF_JSET | unix.BPF_K, K: sideFlags, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: sideSocket},
	}
	return slices.Concat(program, spreadByID(lanes), chooseByPrompt())
}

// chooseByPrompt turns a lane into one of its sockets.
func chooseByPrompt() []unix.SockFilter {
	return []unix.SockFilter{
		{Code: unix.BPF_ALU | unix.BPF_MUL | unix.BPF_K, K: socketsPerLane},
		{Code: unix.BPF_MISC | unix.BPF_TAX},
		{Code: unix.BPF_LD | unix.BPF_B | unix.BPF_ABS, K: flagsOffset},
		{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: session.FlagPrompt},
		{Code: unix.BPF_ALU | unix.BPF_RSH | unix.BPF_K, K: promptShift},
		{Code: unix.BPF_ALU | unix.BPF_ADD | unix.BPF_X},
		{Code: unix.BPF_ALU | unix.BPF_ADD | unix.BPF_K, K: firstLaneSocket},
		{Code: unix.BPF_RET | unix.BPF_A},
	}
}

func spreadByID(lanes uint32) []unix.SockFilter {
	return []unix.SockFilter{
		// Fold the ID's two words into one.
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: idOffset},
		{Code: unix.BPF_MISC | unix.BPF_TAX},
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: idOffset + wordSize},
		{Code: unix.BPF_ALU | unix.BPF_XOR | unix.BPF_X},
		// Fold its high half into the low one, since a product carries bits only upwards.
		{Code: unix.BPF_MISC | unix.BPF_TAX},
		{Code: unix.BPF_ALU | unix.BPF_RSH | unix.BPF_K, K: hashShift},
		{Code: unix.BPF_ALU | unix.BPF_XOR | unix.BPF_X},
		// Hash it to a lane.
		{Code: unix.BPF_ALU | unix.BPF_MUL | unix.BPF_K, K: hashFactor},
		{Code: unix.BPF_ALU | unix.BPF_RSH | unix.BPF_K, K: hashShift},
		{Code: unix.BPF_ALU | unix.BPF_MOD | unix.BPF_K, K: lanes},
	}
}
