package steer

// The bpf system call is made directly: github.com/cilium/ebpf would add 2 MB to the binary
// for these four commands.

import (
	"encoding/binary"
	"errors"
	"math"
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/cpu"
	"golang.org/x/sys/unix"
)

// socketNumberSize is the size of a value in the map.
const socketNumberSize = 4

// routeMap is a hash map in the kernel, from an ID's bytes on the wire to a socket's number.
type routeMap struct{ fd int }

func newRouteMap(maxSessions int) (*routeMap, error) {
	attributes := struct{ mapType, keySize, valueSize, maxEntries, flags uint32 }{
		mapType:    unix.BPF_MAP_TYPE_HASH,
		keySize:    idSize,
		valueSize:  socketNumberSize,
		maxEntries: uint32(min(max(maxSessions, 0), math.MaxInt32)),
		flags:      unix.BPF_F_NO_PREALLOC,
	}
	fd, err := bpf(unix.BPF_MAP_CREATE, &attributes)
	if err != nil {
		return nil, err
	}
	return &routeMap{fd: fd}, nil
}

type entryAttributes struct {
	mapFD, _   uint32
	key, value uint64
}

func (m *routeMap) put(id uint64, socket uint32) error {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	attributes := entryAttributes{mapFD: uint32(m.fd), key: pin(&pinner, wireID(id)), value: pin(&pinner, &socket)}
	_, err := bpf(unix.BPF_MAP_UPDATE_ELEM, &attributes)
	return err
}

func (m *routeMap) remove(id uint64) error {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	attributes := entryAttributes{mapFD: uint32(m.fd), key: pin(&pinner, wireID(id))}
	_, err := bpf(unix.BPF_MAP_DELETE_ELEM, &attributes)
	return err
}

func wireID(id uint64) *[idSize]byte {
	var wire [idSize]byte
	binary.LittleEndian.PutUint64(wire[:], id)
	return &wire
}

type register uint8

// instruction is one of eBPF's. The offset of a jump counts the instructions that it skips.
type instruction struct {
	op       uint8
	dst, src register
	offset   int16
	k        int32
}

func (in instruction) append(code []byte) []byte {
	const registerBits = 4
	registers := in.src<<registerBits | in.dst
	if cpu.IsBigEndian {
		registers = in.dst<<registerBits | in.src
	}
	code = append(code, in.op, byte(registers))
	code = binary.NativeEndian.AppendUint16(code, uint16(in.offset))
	return binary.NativeEndian.AppendUint32(code, uint32(in.k))
}

func loadSocketFilter(program []instruction) (fd int, err error) {
	var code []byte
	for _, in := range program {
		code = in.append(code)
	}
	var license byte // an empty string will do for the helpers that the program calls
	var pinner runtime.Pinner
	defer pinner.Unpin()
	attributes := struct {
		programType, instructions uint32
		code, license             uint64
	}{
		programType:  unix.BPF_PROG_TYPE_SOCKET_FILTER,
		instructions: uint32(len(program)),
		code:         pin(&pinner, &code[0]),
		license:      pin(&pinner, &license),
	}
	// The verifier gives up when a signal arrives, and the Go runtime sends many.
	const attempts = 10
	for range attempts {
		fd, err = bpf(unix.BPF_PROG_LOAD, &attributes)
		if !errors.Is(err, unix.EAGAIN) {
			break
		}
	}
	return fd, err
}

// pin returns the address of p as the kernel takes it, which holds until pinner lets go.
func pin[T any](pinner *runtime.Pinner, p *T) uint64 {
	pinner.Pin(p)
	return uint64(uintptr(unsafe.Pointer(p)))
}

// bpf takes the leading fields of the command's part of union bpf_attr.
func bpf[T any](command uintptr, attributes *T) (int, error) {
	fd, _, errno := unix.Syscall(unix.SYS_BPF, command, uintptr(unsafe.Pointer(attributes)), unsafe.Sizeof(*attributes))
	if errno != 0 {
		return 0, os.NewSyscallError("bpf", errno)
	}
	return int(fd), nil
}
