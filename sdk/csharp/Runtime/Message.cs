using System;

namespace Tickrelay
{
    /// <summary>The promise under which a message travels.</summary>
    public enum Mode
    {
        /// <summary>At most once.</summary>
        Unreliable,
        /// <summary>At most once, and never after a newer one from its sender on its channel.</summary>
        Sequenced,
        /// <summary>Exactly once, in any order.</summary>
        Reliable,
        /// <summary>Exactly once, in its sender's order on its channel.</summary>
        Ordered,
    }

    /// <summary>Who receives a message. The default is the other members.</summary>
    public struct Target
    {
        internal uint Audience;
        internal ushort GroupId;
        internal int One;
        internal int[] Many;
        internal bool ListsMembers => Audience >= 4;

        /// <summary>Every member but the sender.</summary>
        public static Target Others => default(Target);
        /// <summary>Every member, the sender too.</summary>
        public static Target Everyone => new Target { Audience = 1 };
        /// <summary>Whoever is the host when the message arrives.</summary>
        public static Target Host => new Target { Audience = 2 };
        /// <summary>The group's other subscribers.</summary>
        public static Target Group(ushort group) => new Target { Audience = 3, GroupId = group };
        /// <summary>One member.</summary>
        public static Target Member(int member) => new Target { Audience = 4, One = member };
        /// <summary>Up to 256 members. Keep the array or the target, to make no garbage.</summary>
        public static Target Members(params int[] members) => new Target { Audience = 4, Many = members ?? Array.Empty<int>() };
        /// <summary>The others, but one.</summary>
        public static Target AllExcept(int member) => new Target { Audience = 5, One = member };
        /// <summary>The others, but up to 256.</summary>
        public static Target AllExcept(params int[] members) => new Target { Audience = 5, Many = members ?? Array.Empty<int>() };
    }

    /// <summary>Says where a message came from.</summary>
    public struct MessageInfo
    {
        /// <summary>The sender; 0 is the relay.</summary>
        public int From { get; internal set; }
        /// <summary>The mode that it was sent in.</summary>
        public Mode Mode { get; internal set; }
        /// <summary>The channel that it was sent on.</summary>
        public byte Channel { get; internal set; }
        /// <summary>The tick in which the relay passed it on.</summary>
        public long Tick { get; internal set; }
    }

    /// <summary>Takes a message. The data is valid until the handler returns.</summary>
    public delegate void MessageHandler(MessageInfo message, ReadOnlySpan<byte> data);
}
