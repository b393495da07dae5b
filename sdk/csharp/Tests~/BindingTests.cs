// What only the binding promises. The argument is a relay's address.
using System;
using System.Diagnostics;
using System.Threading;
using System.Threading.Tasks;
using Tickrelay;

static class BindingTests
{
    static readonly byte[] Payload = { 1, 2, 3 };
    static string address;

    static void Check(bool condition, string what)
    {
        if (!condition) throw new Exception("failed: " + what);
    }

    static void Throws<T>(Action action) where T : Exception
    {
        try { action(); }
        catch (T) { return; }
        throw new Exception("expected " + typeof(T).Name);
    }

    static void PollUntil(Client client, Func<bool> done)
    {
        long deadline = Stopwatch.GetTimestamp() + 60 * Stopwatch.Frequency;
        for (; !done(); client.Poll())
        {
            Check(Stopwatch.GetTimestamp() < deadline, "in time");
            Thread.Sleep(1);
        }
    }

    static Client InRoom(string room)
    {
        var client = new Client(address);
        client.Join(room);
        PollUntil(client, () => client.Room?.Synced == true);
        return client;
    }

    static void MessagesAndStateMakeNoGarbage()
    {
        using (Client sender = InRoom("garbage"), receiver = InRoom("garbage"))
        {
            int messages = 0, sent = 0, value = -1;
            var state = new byte[1];
            receiver.MessageReceived += (message, data) => messages += data.Length / Payload.Length;
            receiver.StateChanged += (info, data) => value = data[0];
            Func<bool> arrived = () =>
            {
                sender.Poll();
                return messages == sent && value == state[0] && receiver.Stats.BytesReceived > 0 && receiver.Clock.TickRate > 0;
            };
            Func<long> round = () =>
            {
                long before = GC.GetAllocatedBytesForCurrentThread();
                for (int i = 0; i < 2000; i++, sent++) sender.Send(Payload, Mode.Ordered, 1, Target.Member(receiver.Room.Self));
                state[0]++;
                sender.SetState(0, state);
                PollUntil(receiver, arrived);
                return GC.GetAllocatedBytesForCurrentThread() - before;
            };
            round();
            long garbage = round();
            Check(garbage == 0, "no garbage, but " + garbage + " bytes");

            long mark = GC.GetAllocatedBytesForCurrentThread();
            GC.KeepAlive(new byte[100]);
            Check(GC.GetAllocatedBytesForCurrentThread() > mark, "the runtime counts allocations");
        }
    }

    static void AHandlerMayThrowOrDisposeButNotPoll()
    {
        Client client = InRoom("handlers");
        int seen = 0;
        Task leaving = null;
        client.MessageReceived += (message, data) =>
        {
            if (++seen == 1) client.Poll();
            leaving = client.Leave();
            client.Dispose();
            Check(data[2] == Payload[2], "the data outlives Dispose");
        };
        for (int i = 0; i < 3; i++) client.Send(Payload, Mode.Ordered, 0, Target.Everyone);
        Throws<InvalidOperationException>(() => PollUntil(client, () => false));
        PollUntil(client, () => seen > 1);
        Check(seen == 2 && leaving.IsCanceled, "nothing is raised after Dispose, and requests are cancelled");
        Throws<ObjectDisposedException>(client.Poll);
        client.Dispose();
    }

    static void RefusalsAreHeardWithoutAwaiting()
    {
        using (var client = new Client(address))
        {
            string reason = null;
            client.Refused += why => reason = why.Reason;
            Throws<RelayException>(() => client.Join("a\0b"));
            Task join = client.Join(new JoinRequest { Room = "missing", How = JoinMode.JoinExisting });
            PollUntil(client, () => reason != null);
            Check(reason == "room_not_found" && join.IsFaulted, "room_not_found");
        }
    }

    static void Main(string[] arguments)
    {
        address = arguments[0];
        MessagesAndStateMakeNoGarbage();
        AHandlerMayThrowOrDisposeButNotPoll();
        RefusalsAreHeardWithoutAwaiting();
    }
}
