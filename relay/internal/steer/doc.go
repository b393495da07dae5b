// Package steer tells Linux which socket of the relay's SO_REUSEPORT group gets each datagram.
// On other systems it is empty.
//
// The kernel numbers a group's sockets in the order of binding: first the side socket, then two for
// each lane, of which the second is for prompt packets. Closing one renumbers the others, so they
// must close together.
//
// The side socket gets whatever is too short to be a session's packet, and whatever is marked as
// long or astray. Any other datagram goes by its connection ID. Where the process may load eBPF, a
// table names each ID's lane. Elsewhere a classic program spreads the IDs evenly, and always sends
// one ID to the same lane.
package steer
