package overlay

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Attributes are what can be changed of a real file without copying it.
type Attributes struct {
	// Mode holds the permissions.
	Mode, UID, GID     uint32
	Accessed, Modified unix.Timespec
}

// Attributes is nil unless the view shows others than the real file has.
func (e Entry) Attributes() *Attributes {
	if e.mark == nil || !e.IsLower() {
		return nil
	}
	return e.mark.attributes
}

func attributesOf(stat unix.Stat_t) *Attributes {
	return &Attributes{stat.Mode &^ unix.S_IFMT, stat.Uid, stat.Gid, stat.Atim, stat.Mtim}
}

// Now is the time that a changed file gets.
func Now() unix.Timespec { return unix.NsecToTimespec(time.Now().UnixNano()) }

// SetAttributes changes those of a lower entry. Only its owner may, or with anyWriter whoever can write to it.
func (v *View) SetAttributes(e Entry, anyWriter bool, change func(*Attributes)) error {
	stat, err := e.Stat()
	if err != nil || e.nameless {
		return err
	}
	if user := os.Geteuid(); user != 0 && user != int(stat.Uid) && (!anyWriter || e.Access(unix.W_OK) != nil) {
		return unix.EPERM
	}
	changed := attributesOf(stat)
	if change(changed); changed.UID != stat.Uid && os.Geteuid() != 0 {
		return unix.EPERM
	}
	if *changed != *attributesOf(stat) {
		m := v.markAt(e.Path)
		m.attributes, m.touched = changed, true
	}
	return nil
}

// Access is access(2).
func (e Entry) Access(wanted uint32) error {
	stat, err := e.Stat()
	if err != nil || kindOf(stat) == unix.S_IFLNK {
		return err
	}
	if e.Attributes() == nil || !e.mark.touched {
		return unix.Access(e.Real, wanted)
	}
	allowed := stat.Mode >> 6 // it is the owner who changed them
	if os.Geteuid() == 0 {
		if allowed = unix.R_OK | unix.W_OK; stat.Mode&0o111 != 0 || kindOf(stat) == unix.S_IFDIR {
			allowed |= unix.X_OK
		}
	}
	if wanted&^allowed != 0 {
		return unix.EACCES
	}
	return nil
}

// changeFolder is called before a name in a folder comes or goes. Python, for one, goes by its time to see new modules.
func (v *View) changeFolder(folder Entry) error {
	if err := folder.Access(unix.W_OK | unix.X_OK); err != nil {
		return err
	}
	v.Forget()
	if folder.Own {
		now := Now()
		return unix.UtimesNano(folder.Real, []unix.Timespec{{Nsec: unix.UTIME_OMIT}, now})
	}
	stat, err := folder.Stat()
	if err == nil && !folder.Kept {
		stat.Mtim = Now()
		v.markAt(folder.Path).attributes = attributesOf(stat)
	}
	return err
}
