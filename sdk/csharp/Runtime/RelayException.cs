using System;

namespace Tickrelay
{
    /// <summary>Why something was refused or closed. Both texts may come from the network: escape them for display.</summary>
    public sealed class RelayException : Exception
    {
        internal RelayException(string reason, string detail) : base(detail == "" ? reason : reason + ": " + detail)
        {
            Reason = reason;
            Detail = detail;
        }

        /// <summary>A fixed word, such as "room_full". Later relays and their hooks may add more.</summary>
        public string Reason { get; }

        /// <summary>An explanation for people, or "".</summary>
        public string Detail { get; }

        /// <summary>The member that a notice is about, such as the host for "undelivered"; or 0.</summary>
        public int Member { get; internal set; }

        /// <summary>Of a "draining" notice: the time from when it was raised until the room ends, or null if there is no limit.</summary>
        public TimeSpan? Deadline { get; internal set; }

        internal static int Check(int result)
        {
            if (result < 0) throw new RelayException(Marshaller.Read(Native.tr_result_name(result)), "");
            return result;
        }
    }
}
