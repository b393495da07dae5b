package directory

import "github.com/tickrelay/tickrelay/codec"

// reserve is [Directory.Reserve] among this relay's rooms, under the lock. It charges nobody for an unknown code.
func (d *Local) reserve(a *Applicant) (*Entry, error) {
	for {
		e, err := d.find(a)
		if e == nil {
			return nil, err
		}
		if err := checkDoor(e, a); err != nil {
			return nil, err
		}
		if a.Returning, err = d.findSeat(e, a); err != nil {
			return nil, err
		}
		if a.Returning != 0 {
			return e, nil
		}
		if err := d.checkNewcomer(e, a); err != nil {
			return nil, err
		}
		seated := e.takeSeat()
		d.refresh(e)
		if seated {
			return e, nil
		}
		// The room changed meanwhile, and may have closed or been locked.
	}
}

func (d *Local) find(a *Applicant) (*Entry, error) {
	switch {
	case a.Request.Code != "":
		return d.findByCode(a)
	case !a.quickMatch():
		return d.findByName(a)
	case a.matchElsewhere:
		return nil, nil
	}
	return d.search.match(a), nil
}

func (d *Local) findByCode(a *Applicant) (*Entry, error) {
	if !d.guesses.open(d.config.Clock(), a.Prefix) {
		return nil, errGuessing
	}
	e := d.byCode[normalizeCode(a.Request.Code)]
	if e == nil || e.Game != a.Game {
		return nil, errUnknownCode
	}
	return e, nil
}

func (d *Local) findByName(a *Applicant) (*Entry, error) {
	how, name := a.Request.How, a.Request.Room
	e := d.byName[roomName{a.Game, name}]
	switch {
	case how == codec.CreateNew && e != nil:
		return nil, errRoomExists
	case how == codec.CreateNew:
		return nil, nil
	case how != codec.JoinOrCreate && how != codec.JoinExisting || name == "":
		return nil, codec.BadRequest.With("a join needs a room's name or code, or asks to create or to match")
	case how == codec.JoinExisting && e == nil:
		return nil, errUnknownName
	}
	return e, nil
}

// checkDoor returns why the applicant may not have a seat in the room.
func checkDoor(e *Entry, a *Applicant) error {
	switch {
	case e == a.Seated:
		return codec.AlreadyInRoom.With("the client is a member of this room")
	case !a.MayEnter(e.Name):
		return ErrRoomNotAllowed
	case !e.Held():
		return ErrUnclaimed
	case !e.takesVersion(a.Version):
		return codec.WrongGameVersion.With("the room runs version %q of the game, and this client %q", e.Version, a.Version)
	case e.listed.bars(a):
		return codec.Banned.With("the client is banned from this room")
	}
	return nil
}

// checkNewcomer returns what keeps out all but those who have a seat there already.
func (d *Local) checkNewcomer(e *Entry, a *Applicant) error {
	if err := d.checkPassword(e, a); err != nil {
		return err
	}
	switch info := &e.listed.Info; {
	case info.Locked:
		return codec.RoomLocked
	case info.Members >= info.Capacity:
		return codec.RoomFull.With("all %d seats are taken", info.Capacity)
	}
	return nil
}

func (d *Local) checkPassword(e *Entry, a *Applicant) error {
	if !e.listed.Info.HasPassword {
		return nil
	}
	now := d.config.Clock()
	if !d.guesses.open(now, a.Prefix) {
		return errGuessing
	}
	if !e.hasPassword(a.Request.Password) {
		d.guesses.fail(now, a.Prefix)
		return codec.WrongPassword
	}
	return nil
}
