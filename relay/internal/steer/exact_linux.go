package steer

import (
	"errors"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/tickrelay/tickrelay/internal/session"
)

var errNoCapability = errors.New("the process has neither CAP_BPF nor CAP_SYS_ADMIN")

// attachExact attaches the eBPF program, and returns the map that it reads.
func attachExact(sideFD, maxSessions int) (*routeMap, error) {
	// A sandbox that grants no capability may well kill a process for calling bpf at all.
	if !hasCapability(unix.CAP_BPF) && !hasCapability(unix.CAP_SYS_ADMIN) {
		return nil, errNoCapability
	}
	routes, err := newRouteMap(maxSessions)
	if err != nil {
		return nil, err
	}
	if err := attachProgram(sideFD, exactProgram(routes.fd)); err != nil {
		return nil, errors.Join(err, unix.Close(routes.fd))
	}
	return routes, nil
}

// hasCapability reports whether the calling thread's effective set holds capability.
func hasCapability(capability int) bool {
	const bitsPerWord = 32
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var words [2]unix.CapUserData
	if err := unix.Capget(&header, &words[0]); err != nil {
		return false
	}
	return words[capability/bitsPerWord].Effective&(1<<(capability%bitsPerWord)) != 0
}

func attachProgram(sideFD int, program []instruction) error {
	programFD, err := loadSocketFilter(program)
	if err != nil {
		return err
	}
	defer unix.Close(programFD) // the group keeps the program
	err = unix.SetsockoptInt(sideFD, unix.SOL_SOCKET, unix.SO_ATTACH_REUSEPORT_EBPF, programFD)
	return os.NewSyscallError("setsockopt SO_ATTACH_REUSEPORT_EBPF", err)
}

// The registers, by their parts in the calling convention.
const (
	result register = 0
	arg1   register = 1
	arg2   register = 2
	arg3   register = 3
	arg4   register = 4
	packet register = 6 // calls preserve it, and an absolute load reads through it
	prompt register = 7 // calls preserve it too
	frame  register = 10
)

// The operations that the program uses. Those that end in K take a constant.
const (
	opMove       = unix.BPF_ALU64 | unix.BPF_MOV | unix.BPF_X
	opMoveK      = unix.BPF_ALU64 | unix.BPF_MOV | unix.BPF_K
	opAdd        = unix.BPF_ALU64 | unix.BPF_ADD | unix.BPF_X
	opAndK       = unix.BPF_ALU64 | unix.BPF_AND | unix.BPF_K
	opShiftDownK = unix.BPF_ALU64 | unix.BPF_RSH | unix.BPF_K
	opAddK       = unix.BPF_ALU64 | unix.BPF_ADD | unix.BPF_K
	opLoadWord   = unix.BPF_LDX | unix.BPF_MEM | unix.BPF_W
	opLoadByteK  = unix.BPF_LD | unix.BPF_ABS | unix.BPF_B  // from the datagram into result
	opLoadWideK  = unix.BPF_LD | unix.BPF_IMM | unix.BPF_DW // takes two instructions
	opStoreWideK = unix.BPF_ST | unix.BPF_MEM | unix.BPF_DW
	opSkipIfLtK  = unix.BPF_JMP | unix.BPF_JLT | unix.BPF_K
	opSkipIfEqK  = unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K
	opSkipIfAnyK = unix.BPF_JMP | unix.BPF_JSET | unix.BPF_K
	opSkip       = unix.BPF_JMP | unix.BPF_JA
	opCallK      = unix.BPF_JMP | unix.BPF_CALL
	opExit       = unix.BPF_JMP | unix.BPF_EXIT
)

// Numbers from linux/bpf.h.
const (
	helperMapLookupElem = 1
	helperSkbLoadBytes  = 26
	skbLengthOffset     = 0
)

// idOnStack is where the program keeps the ID, from the frame pointer.
const idOnStack = -idSize

// exactProgram returns a socket's number.
func exactProgram(mapFD int) []instruction {
	return slices.Concat(divertToSide(), notePrompt(), copyID(), routeByID(mapFD))
}

func divertToSide() []instruction {
	return []instruction{
		{op: opMove, dst: packet, src: arg1},
		{op: opLoadWord, dst: result, src: packet, offset: skbLengthOffset},
		{op: opSkipIfLtK, dst: result, k: session.MinClientPacket, offset: 3},
		{op: opLoadByteK, k: flagsOffset},
		{op: opSkipIfAnyK, dst: result, k: sideFlags, offset: 1},
		{op: opSkip, offset: 2},
		{op: opMoveK, dst: result, k: sideSocket},
		{op: opExit},
	}
}

// notePrompt finds the flags in result.
func notePrompt() []instruction {
	return []instruction{
		{op: opMove, dst: prompt, src: result},
		{op: opAndK, dst: prompt, k: session.FlagPrompt},
		{op: opShiftDownK, dst: prompt, k: promptShift},
	}
}

// copyID cannot fail, since the length has been checked.
func copyID() []instruction {
	return []instruction{
		// Without CAP_PERFMON, the verifier wants the key set before a helper fills it.
		{op: opStoreWideK, dst: frame, offset: idOnStack, k: 0},
		{op: opMove, dst: arg1, src: packet},
		{op: opMoveK, dst: arg2, k: idOffset},
		{op: opMove, dst: arg3, src: frame},
		{op: opAddK, dst: arg3, k: idOnStack},
		{op: opMoveK, dst: arg4, k: idSize},
		{op: opCallK, k: helperSkbLoadBytes},
	}
}

func routeByID(mapFD int) []instruction {
	return []instruction{
		{op: opLoadWideK, dst: arg1, src: unix.BPF_PSEUDO_MAP_FD, k: int32(mapFD)},
		{}, // the constant's high half
		{op: opMove, dst: arg2, src: frame},
		{op: opAddK, dst: arg2, k: idOnStack},
		{op: opCallK, k: helperMapLookupElem},
		{op: opSkipIfEqK, dst: result, k: 0, offset: 2},
		{op: opLoadWord, dst: result, src: result},
		{op: opSkip, offset: 1},
		{op: opMoveK, dst: result, k: firstLaneSocket},
		{op: opAdd, dst: result, src: prompt},
		{op: opExit},
	}
}
