using System;
using System.Runtime.InteropServices;

namespace Tickrelay
{
    /// <summary>
    /// A session with a relay. Use it from one thread, and call Poll every frame: events are raised and tasks
    /// complete only there. No call waits. One that cannot be carried out throws a RelayException.
    /// </summary>
    public sealed unsafe partial class Client : IDisposable
    {
        readonly Native.Handle handle = new Native.Handle();
        bool polling, disposed;

        /// <summary>Begins to connect; Connected or Closed follows. Requests may be made meanwhile.</summary>
        /// <param name="addresses">host:port or tickrelay://KEY@host:port; several are separated by commas.</param>
        /// <param name="config">Says who connects.</param>
        public Client(string addresses, Config config = null)
        {
            config = config ?? new Config();
            using (var native = new Marshaller())
            {
                var raw = new Native.Config
                {
                    Size = (uint)sizeof(Native.Config),
                    Flags = (config.KeepaliveThread ? Native.KeepaliveThread : 0) | (config.AllowUnpinnedToken ? Native.AllowUnpinnedToken : 0) |
                        (config.AutoRejoin ? Native.AutoRejoin : 0),
                    Name = native.Text(config.Name),
                    Game = native.Text(config.Game),
                    Version = native.Text(config.Version),
                    Token = native.Text(config.Token),
                    Data = native.Bytes(config.Data),
                    DataSize = (UIntPtr)(config.Data?.Length ?? 0),
                    ConnectTimeoutMs = checked((uint)config.ConnectTimeout.TotalMilliseconds),
                    SendQueue = checked((uint)config.SendQueue),
                    RejoinSilenceMs = checked((uint)config.RejoinSilence.TotalMilliseconds),
                    RejoinGiveUpMs = checked((uint)config.RejoinGiveUp.TotalMilliseconds),
                };
                IntPtr client;
                RelayException.Check(Native.tr_connect(native.Text(addresses), &raw, &client));
                handle.Own(client);
            }
        }

        Native.Handle Live => disposed ? throw new ObjectDisposedException(nameof(Client)) : handle;

        /// <summary>The client's room, or null.</summary>
        public Room Room { get; private set; }

        /// <summary>Why the session ended, or null while it goes on.</summary>
        public RelayException Error { get; private set; }

        /// <summary>Reads the room's clock.</summary>
        public Clock Clock
        {
            get
            {
                var raw = new Native.Clock { Size = (uint)sizeof(Native.Clock) };
                RelayException.Check(Native.tr_get_clock(Live, &raw));
                return new Clock { Raw = raw };
            }
        }

        /// <summary>The current figures.</summary>
        public Stats Stats
        {
            get
            {
                var raw = new Native.Stats { Size = (uint)sizeof(Native.Stats) };
                RelayException.Check(Native.tr_get_stats(Live, &raw));
                return new Stats { Raw = raw };
            }
        }

        /// <summary>The relay's limits.</summary>
        public Limits Limits
        {
            get
            {
                var raw = new Native.Limits { Size = (uint)sizeof(Native.Limits) };
                RelayException.Check(Native.tr_get_limits(Live, &raw));
                return new Limits { Raw = raw };
            }
        }

        /// <summary>The key that the relay proved it holds, as it stands in an address; "" before the handshake.</summary>
        public string RelayKey
        {
            get
            {
                const int size = 44;
                byte* key = stackalloc byte[size];
                return Native.tr_get_relay_key(Live, key, (UIntPtr)size) < 0 ? "" : Marshaller.Read((IntPtr)key);
            }
        }

        /// <summary>Queues a copy of the message until the next Flush or Poll. An urgent one does not wait for the room's tick.</summary>
        public void Send(ReadOnlySpan<byte> data, Mode mode = Mode.Unreliable, byte channel = 0, Target to = default(Target), bool urgent = false)
        {
            if (!TrySend(data, mode, channel, to, urgent)) RelayException.Check(Native.QueueFull);
        }

        /// <summary>The same as Send, but returns false if the send queue is full.</summary>
        public bool TrySend(ReadOnlySpan<byte> data, Mode mode = Mode.Unreliable, byte channel = 0, Target to = default(Target), bool urgent = false)
        {
            int one = to.One;
            fixed (int* many = to.Many)
            fixed (byte* bytes = &MemoryMarshal.GetReference(data))
            {
                var options = new Native.SendOptions
                {
                    Size = (uint)sizeof(Native.SendOptions),
                    Audience = to.Audience,
                    Group = to.GroupId,
                    Urgent = urgent ? 1u : 0u,
                    Members = (IntPtr)(to.Many == null ? &one : many),
                    MemberCount = (UIntPtr)(to.Many?.Length ?? (to.ListsMembers ? 1 : 0)),
                };
                int result = Native.tr_send_with(Live, (uint)mode, channel, bytes, (UIntPtr)data.Length, &options);
                return result != Native.QueueFull && RelayException.Check(result) == 0;
            }
        }

        /// <summary>Writes one of the client's own keys, in place of a value that is not sent yet.</summary>
        public void SetState(uint key, ReadOnlySpan<byte> data)
        {
            fixed (byte* bytes = &MemoryMarshal.GetReference(data))
                RelayException.Check(Native.tr_set_state(Live, key, bytes, (UIntPtr)data.Length));
        }

        /// <summary>Writes any entry that the client owns. Options hold from then on. A write to another's entry draws a Notice.</summary>
        public void WriteState(StateId id, ReadOnlySpan<byte> data, StateOptions? options = null)
        {
            StateOptions given = options.GetValueOrDefault();
            var raw = new Native.StateOptions
            {
                Size = (uint)sizeof(Native.StateOptions),
                Group = given.Group,
                Keep = given.Keep ? 1u : 0u,
                Claimable = given.Claimable ? 1u : 0u,
                HostOwned = given.HostOwned ? 1u : 0u,
            };
            fixed (byte* bytes = &MemoryMarshal.GetReference(data))
                RelayException.Check(Native.tr_write_state(Live, id.Origin, id.Key, bytes, (UIntPtr)data.Length, options.HasValue ? &raw : null));
        }

        /// <summary>Sends what is queued now, in place of at the next Poll.</summary>
        public void Flush() => Native.tr_flush(Live);

        /// <summary>Carries the session over to a new socket, as after a change from Wi-Fi to mobile data.</summary>
        public void Move() => RelayException.Check(Native.tr_move(Live));

        /// <summary>Begins to end the session. Closed follows once the relay holds all that was sent reliably, or after 1.5 s.</summary>
        public void Close() => Native.tr_close(Live);

        /// <summary>Ends the session at once, dropping what is not sent, and cancels open requests. A handler may call it.</summary>
        public void Dispose()
        {
            disposed = true;
            Room = null;
            // A handler may still be reading the event's data.
            if (polling) return;
            handle.Dispose();
            foreach (var request in TakeRequests()) request.Cancel();
        }
    }
}
