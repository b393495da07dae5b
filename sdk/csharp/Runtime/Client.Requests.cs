using System;
using System.Collections.Generic;
using System.Threading.Tasks;
using Properties = System.Collections.Generic.IReadOnlyDictionary<string, string>;

namespace Tickrelay
{
    // Requests are carried out in order. Their tasks complete during Poll, so never block on one.
    public sealed unsafe partial class Client
    {
        delegate T ReplyReader<T>(Native.Event* reply);

        abstract class Request
        {
            internal abstract void Succeed(Native.Event* reply);
            internal abstract void Fail(RelayException why);
            internal abstract void Cancel();
        }

        sealed class Request<T> : Request
        {
            internal readonly TaskCompletionSource<T> Source = new TaskCompletionSource<T>();
            internal ReplyReader<T> Read;

            internal override void Succeed(Native.Event* reply) => Source.SetResult(Read == null ? default(T) : Read(reply));
            internal override void Fail(RelayException why) => Source.SetException(why);
            internal override void Cancel() => Source.SetCanceled();
        }

        readonly Dictionary<int, Request> requests = new Dictionary<int, Request>();

        Task<T> Track<T>(int result, ReplyReader<T> read)
        {
            var request = new Request<T> { Read = read };
            requests[RelayException.Check(result)] = request;
            return request.Source.Task;
        }

        Task Track(int result) => Track<bool>(result, null);

        List<Request> TakeRequests()
        {
            var open = new List<Request>(requests.Values);
            requests.Clear();
            return open;
        }

        void Answer(Native.Event* reply)
        {
            Request request;
            if (requests.TryGetValue(reply->Request, out request)) requests.Remove(reply->Request);
            if (*(byte*)reply->Reason == 0)
            {
                request?.Succeed(reply);
                return;
            }
            RelayException why = Why(reply);
            request?.Fail(why);
            Refused?.Invoke(why);
        }

        static TimeSpan ReadRoundTrip(Native.Event* reply) => Marshaller.Microseconds(reply->RttUs);

        bool ReadGroups(Native.Event* reply)
        {
            Room?.ReadGroups(Native.tr_get_room(handle));
            return true;
        }

        static RoomPage ReadPage(Native.Event* reply)
        {
            var rooms = new RoomInfo[(int)reply->RoomCount];
            for (int i = 0; i < rooms.Length; i++)
            {
                rooms[i] = new RoomInfo();
                rooms[i].Read(((Native.Room**)reply->Rooms)[i]);
            }
            return new RoomPage { Rooms = rooms, Cursor = Marshaller.Read(reply->Cursor) };
        }

        /// <summary>Enters the room of that name, and creates it if need be.</summary>
        public Task Join(string room) => Join(new JoinRequest { Room = room });

        /// <summary>Enters a room. Until the answer comes, sending throws "not_in_room".</summary>
        public Task Join(JoinRequest join)
        {
            if (join == null) throw new ArgumentNullException(nameof(join));
            using (var native = new Marshaller())
            {
                Native.RoomOptions options = native.Options(join.Options ?? new RoomOptions());
                var raw = new Native.JoinRequest
                {
                    Size = (uint)sizeof(Native.JoinRequest),
                    How = (uint)join.How,
                    Room = native.Text(join.Room),
                    Code = native.Text(join.Code),
                    Password = native.Text(join.Password),
                    Options = join.Options == null ? IntPtr.Zero : (IntPtr)(&options),
                    Filter = native.Properties(join.Filter),
                    Properties = native.Properties(join.Properties),
                    Data = native.Bytes(join.Data),
                    DataSize = (UIntPtr)(join.Data?.Length ?? 0),
                    Seat = native.Text(join.Seat),
                    Rejoin = join.Rejoin ? 1u : 0u,
                };
                return Track(Native.tr_join_with(Live, &raw));
            }
        }

        /// <summary>Leaves the room, and keeps the session. Once answered, the relay holds all that was sent reliably.</summary>
        public Task Leave() => Track(Native.tr_leave(Live));

        /// <summary>Asks for the rooms of the client's game and version that are not hidden: 50, or up to 200.</summary>
        public Task<RoomPage> List(Properties filter = null, string cursor = null, int limit = 0)
        {
            using (var native = new Marshaller())
            {
                Native.Properties raw = native.Properties(filter);
                return Track<RoomPage>(Native.tr_list(Live, &raw, native.Text(cursor), checked((uint)limit)), ReadPage);
            }
        }

        /// <summary>An empty value deletes its key. Unless every property in expect has that value, it fails with "conflict".</summary>
        public Task SetRoomProperties(Properties changes, Properties expect = null)
        {
            using (var native = new Marshaller())
            {
                Native.Properties rawChanges = native.Properties(changes), rawExpect = native.Properties(expect);
                return Track(Native.tr_set_room_properties(Live, &rawChanges, &rawExpect));
            }
        }

        /// <summary>The same for a member: the client, which 0 also stands for, or anyone if the client is the host.</summary>
        public Task SetMemberProperties(int member, Properties changes, Properties expect = null)
        {
            using (var native = new Marshaller())
            {
                Native.Properties rawChanges = native.Properties(changes), rawExpect = native.Properties(expect);
                return Track(Native.tr_set_member_properties(Live, member, &rawChanges, &rawExpect));
            }
        }

        /// <summary>Joins interest groups. Their current state follows.</summary>
        public Task Subscribe(params ushort[] groups)
        {
            fixed (ushort* raw = groups) return Track<bool>(Native.tr_subscribe(Live, raw, (UIntPtr)(groups?.Length ?? 0)), ReadGroups);
        }

        /// <summary>Leaves interest groups. StateRemoved follows for each of their entries.</summary>
        public Task Unsubscribe(params ushort[] groups)
        {
            fixed (ushort* raw = groups) return Track<bool>(Native.tr_unsubscribe(Live, raw, (UIntPtr)(groups?.Length ?? 0)), ReadGroups);
        }

        /// <summary>Removes an entry that the client owns.</summary>
        public Task DeleteState(StateId id) => Track(Native.tr_delete_state(Live, id.Origin, id.Key));

        /// <summary>Removes up to 2,048 entries, passing over those that do not exist. If one is another's, it removes none.</summary>
        public Task DeleteStates(IReadOnlyList<StateId> ids)
        {
            if (ids == null) throw new ArgumentNullException(nameof(ids));
            var items = new Native.StateId[ids.Count];
            for (int i = 0; i < items.Length; i++) items[i] = new Native.StateId { Origin = ids[i].Origin, Key = ids[i].Key };
            fixed (Native.StateId* raw = items) return Track(Native.tr_delete_states(Live, raw, (UIntPtr)items.Length));
        }

        /// <summary>Makes another member the owner of an entry that the client owns.</summary>
        public Task GiveState(StateId id, int to) => Track(Native.tr_give_state(Live, id.Origin, id.Key, to));

        /// <summary>Takes a claimable entry, or fails with "conflict" if its owner is someone else by then. Write only after it has succeeded.</summary>
        public Task ClaimState(StateId id, int owner) => Track(Native.tr_claim_state(Live, id.Origin, id.Key, owner));

        /// <summary>Measures one round trip, in datagrams of about size bytes, up to 1,200. After 2 s it fails with "timeout".</summary>
        public Task<TimeSpan> Echo(int size = 0) => Track<TimeSpan>(Native.tr_echo(Live, checked((uint)size)), ReadRoundTrip);

        /// <summary>Changes the room's settings that are given, of which there must be one. Only the host may.</summary>
        public Task Configure(RoomChange change)
        {
            if (change == null) throw new ArgumentNullException(nameof(change));
            var raw = new Native.RoomChange
            {
                Size = (uint)sizeof(Native.RoomChange),
                Fields = (change.Capacity.HasValue ? 1u : 0) | (change.EmptyTtl.HasValue ? 2u : 0) |
                    (change.Hidden.HasValue ? 4u : 0) | (change.Locked.HasValue ? 8u : 0),
                Capacity = checked((uint)(change.Capacity ?? 0)),
                EmptyTtlMs = checked((uint)(change.EmptyTtl ?? TimeSpan.Zero).TotalMilliseconds),
                Hidden = change.Hidden == true ? 1u : 0,
                Locked = change.Locked == true ? 1u : 0,
            };
            return Track(Native.tr_configure(Live, &raw));
        }

        /// <summary>Takes a member out of the room, and tells it why. Only the host may.</summary>
        public Task Kick(int member, string detail = null)
        {
            using (var native = new Marshaller()) return Track(Native.tr_kick(Live, member, native.Text(detail)));
        }

        /// <summary>The same as Kick, and keeps the member's user, or else its address, out of the room.</summary>
        public Task Ban(int member, string detail = null)
        {
            using (var native = new Marshaller()) return Track(Native.tr_ban(Live, member, native.Text(detail)));
        }

        /// <summary>Makes another member the host. Only the host may.</summary>
        public Task SetHost(int member) => Track(Native.tr_set_host(Live, member));
    }
}
