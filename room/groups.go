package room

import (
	"slices"

	"github.com/tickrelay/tickrelay/codec"
)

func (m *Member) subscribed(group codec.Group) bool {
	if group == 0 {
		return true
	}
	_, found := slices.BinarySearch(m.groups, group)
	return found
}

// subscribers may include members who are leaving.
func (r *Room) subscribers(group codec.Group) []*Member {
	if group == 0 {
		return r.members
	}
	return r.groups[group]
}

// pick returns the groups, sorted and each once, to which the member is subscribed, or is not.
func (m *Member) pick(groups []codec.Group, subscribed bool) []codec.Group {
	picked := slices.DeleteFunc(slices.Clone(groups), func(g codec.Group) bool { return g == 0 || m.subscribed(g) != subscribed })
	slices.Sort(picked)
	return slices.Compact(picked)
}

func (r *Room) subscribe(m *Member, groups []codec.Group) error {
	groups = m.pick(groups, false)
	if limit := r.config.Limits.Groups; len(m.groups)+len(groups) > limit {
		return codec.GroupLimit.With("a member subscribes to at most %d groups", limit)
	}
	if r.groups == nil {
		r.groups = make(map[codec.Group][]*Member)
	}
	for _, group := range groups {
		r.groups[group] = append(r.groups[group], m)
	}
	m.groups = append(m.groups, groups...)
	slices.Sort(m.groups)
	r.markGroups(m, groups)
	return nil
}

func (r *Room) unsubscribe(m *Member, groups []codec.Group) {
	groups = m.pick(groups, true)
	for _, group := range groups {
		r.leaveGroup(m, group)
	}
	r.markGroups(m, groups)
}

func (r *Room) leaveGroup(m *Member, group codec.Group) {
	m.groups = slices.DeleteFunc(m.groups, func(g codec.Group) bool { return g == group })
	if r.groups[group] = slices.DeleteFunc(r.groups[group], func(other *Member) bool { return other == m }); len(r.groups[group]) == 0 {
		delete(r.groups, group)
	}
}

// markGroups tells the member of the entries that entered or left its view.
func (r *Room) markGroups(m *Member, sorted []codec.Group) {
	if len(sorted) == 0 {
		return
	}
	for e := range r.entries() {
		if _, found := slices.BinarySearch(sorted, e.shown.options.Group); found && e.shown.exists && e.shown.owner != m.id {
			m.queue.MarkState(e.id)
		}
	}
}
