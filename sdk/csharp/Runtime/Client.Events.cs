using System;
using System.Collections.Generic;

namespace Tickrelay
{
    public sealed unsafe partial class Client
    {
        /// <summary>A message has come.</summary>
        public event MessageHandler MessageReceived;
        /// <summary>A state entry has a new value, or a new owner.</summary>
        public event StateHandler StateChanged;
        /// <summary>An entry is gone; or, with true, only outside the client's groups.</summary>
        public event Action<StateId, bool> StateRemoved;
        /// <summary>The relay has accepted the client, as this user or "".</summary>
        public event Action<string> Connected;
        /// <summary>The client is in a room. The roster and the state follow.</summary>
        public event Action<Room> Joined;
        /// <summary>The roster and the state are complete. Live traffic follows.</summary>
        public event Action Synced;
        /// <summary>The client is out of its room. The session goes on, or with AutoRejoin another follows it.</summary>
        public event Action<RelayException> Left;
        /// <summary>Also raised for those already there.</summary>
        public event Action<Member> MemberJoined;
        /// <summary>A member has left, for this reason.</summary>
        public event Action<Member, string> MemberLeft;
        /// <summary>A member is silent, but keeps its seat.</summary>
        public event Action<Member> MemberAway;
        /// <summary>A member that was away is heard again; or, if its Rejoined is set, a member has reclaimed its seat.</summary>
        public event Action<Member> MemberBack;
        /// <summary>These properties of a member have changed.</summary>
        public event Action<Member, IReadOnlyDictionary<string, string>> MemberChanged;
        /// <summary>The member with this ID has changed these properties of the room; or, with none, its options.</summary>
        public event Action<int, IReadOnlyDictionary<string, string>> RoomChanged;
        /// <summary>The member with this ID is the host now.</summary>
        public event Action<int> HostChanged;
        /// <summary>Word from the relay, with the entry if it is about one. The exception has the member, if it is about one.</summary>
        public event Action<RelayException, StateId> Notice;
        /// <summary>The relay has refused a request, whose task fails too. It is for requests that nobody awaits.</summary>
        public event Action<RelayException> Refused;
        /// <summary>The session has ended. This is the last event.</summary>
        public event Action<RelayException> Closed;

        /// <summary>Does the network's work, and raises the events. If a handler throws, the next Poll goes on with the next event.</summary>
        public void Poll()
        {
            if (polling) throw new InvalidOperationException("Poll cannot be called from a handler");
            Native.Handle client = Live;
            polling = true;
            try
            {
                for (Native.Event* e; !disposed && (e = Native.tr_poll(client)) != null;) Raise(e);
            }
            finally
            {
                polling = false;
                if (disposed) Dispose();
            }
        }

        static RelayException Why(Native.Event* e) => new RelayException(Marshaller.Read(e->Reason), Marshaller.Read(e->Detail))
        {
            Member = e->Member,
            Deadline = e->DeadlineMs == 0 ? (TimeSpan?)null : TimeSpan.FromMilliseconds(e->DeadlineMs),
        };

        void Raise(Native.Event* e)
        {
            var id = new StateId(e->Origin, e->Key);
            var data = new ReadOnlySpan<byte>((void*)e->Data, (int)e->DataSize);
            switch (e->Type)
            {
                case Native.EventType.Message:
                    MessageReceived?.Invoke(new MessageInfo { From = e->Member, Mode = (Mode)e->Mode, Channel = (byte)e->Channel, Tick = e->Tick }, data);
                    break;
                case Native.EventType.State:
                    StateChanged?.Invoke(new StateInfo { Id = id, Owner = e->Member, Tick = e->Tick }, data);
                    break;
                case Native.EventType.StateRemoved:
                    StateRemoved?.Invoke(id, e->Hidden != 0);
                    break;
                case Native.EventType.Connected:
                    Connected?.Invoke(Marshaller.Read(e->User));
                    break;
                case Native.EventType.Notice:
                    Notice?.Invoke(Why(e), id);
                    break;
                case Native.EventType.Reply:
                    Answer(e);
                    break;
                case Native.EventType.Left:
                    Room = null;
                    Left?.Invoke(Why(e));
                    break;
                case Native.EventType.Closed:
                    Room = null;
                    Error = Why(e);
                    foreach (var request in TakeRequests()) request.Fail(Error);
                    Closed?.Invoke(Error);
                    break;
                case Native.EventType.Joined:
                    Room = new Room { Self = e->Member, Host = e->Host, Seat = Marshaller.Read(e->Seat), Rejoined = e->Rejoined != 0 };
                    Room.Read(Native.tr_get_room(handle));
                    Room.ReadGroups(Native.tr_get_room(handle));
                    ReadMember(e->Member);
                    Joined?.Invoke(Room);
                    break;
                default:
                    if (Room != null) RaiseInRoom(e);
                    break;
            }
        }

        Member ReadMember(int id)
        {
            Native.Member* raw = Native.tr_get_member(handle, id);
            Member member;
            if (!Room.Seats.TryGetValue(id, out member) && raw != null) Room.Seats[id] = member = new Member();
            if (raw == null) Room.Seats.Remove(id);
            else member.Read(raw);
            Room.Members = Room.Seats.Count;
            return member;
        }

        void RaiseInRoom(Native.Event* e)
        {
            switch (e->Type)
            {
                case Native.EventType.Synced:
                    Room.Synced = true;
                    Synced?.Invoke();
                    return;
                case Native.EventType.HostChanged:
                    Room.Host = e->Host;
                    HostChanged?.Invoke(e->Host);
                    return;
                case Native.EventType.RoomChanged:
                    Room.Read(Native.tr_get_room(handle));
                    RoomChanged?.Invoke(e->Member, Marshaller.Read(e->Properties));
                    return;
            }
            Member member = ReadMember(e->Member);
            if (member == null) return;
            if (e->Type == Native.EventType.MemberBack) member.Rejoined = e->Rejoined != 0;
            if (e->Type == Native.EventType.MemberJoined) MemberJoined?.Invoke(member);
            else if (e->Type == Native.EventType.MemberLeft) MemberLeft?.Invoke(member, Marshaller.Read(e->Reason));
            else if (e->Type == Native.EventType.MemberAway) MemberAway?.Invoke(member);
            else if (e->Type == Native.EventType.MemberBack) MemberBack?.Invoke(member);
            else if (e->Type == Native.EventType.MemberChanged) MemberChanged?.Invoke(member, Marshaller.Read(e->Properties));
        }
    }
}
