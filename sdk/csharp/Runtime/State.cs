using System;

namespace Tickrelay
{
    /// <summary>Names a state entry, which keeps its name when it changes owner.</summary>
    public struct StateId : IEquatable<StateId>
    {
        /// <summary>Names the entry that a member created with a key.</summary>
        public StateId(int origin, uint key)
        {
            Origin = origin;
            Key = key;
        }

        /// <summary>The member who created the entry.</summary>
        public int Origin { get; }
        /// <summary>That member's key for it.</summary>
        public uint Key { get; }

        /// <inheritdoc/>
        public bool Equals(StateId other) => Origin == other.Origin && Key == other.Key;
        /// <inheritdoc/>
        public override bool Equals(object other) => other is StateId && Equals((StateId)other);
        /// <inheritdoc/>
        public override int GetHashCode() => unchecked(Origin * 65599 + (int)Key);
        /// <inheritdoc/>
        public override string ToString() => Origin + "/" + Key;
    }

    /// <summary>An owner's choices for a state entry.</summary>
    public struct StateOptions
    {
        /// <summary>Only this group's subscribers see the entry.</summary>
        public ushort Group { get; set; }
        /// <summary>When its owner leaves, the entry passes to the host.</summary>
        public bool Keep { get; set; }
        /// <summary>Any member may claim the entry.</summary>
        public bool Claimable { get; set; }
        /// <summary>The entry belongs to whoever is host. Keep and Claimable then mean nothing.</summary>
        public bool HostOwned { get; set; }
    }

    /// <summary>Says whose value this is.</summary>
    public struct StateInfo
    {
        /// <summary>The entry's name.</summary>
        public StateId Id { get; internal set; }
        /// <summary>The member who owns it now.</summary>
        public int Owner { get; internal set; }
        /// <summary>The tick of the write.</summary>
        public long Tick { get; internal set; }
    }

    /// <summary>Takes a state value. The data is valid until the handler returns.</summary>
    public delegate void StateHandler(StateInfo state, ReadOnlySpan<byte> data);
}
