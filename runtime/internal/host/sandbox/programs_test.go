//go:build linux && amd64

package sandbox

import (
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func init() { parts["sockets"], parts["signalled"] = talkOverSockets, lookWhileSignalled }

func TestProgramsRunFromTheView(t *testing.T) {
	dir := folderOf(t, map[string]string{"plain.sh": "#!/bin/sh\necho plain $0 $1", "gone.sh": "#!/bin/sh"})
	must(t, os.Chmod(dir+"/gone.sh", 0o755))
	output, _ := harmless(t, shell(`
		chmod +x plain.sh && ./plain.sh one
		cp "$(type -P bash)" shell && printf '#!%s -u\necho new $0 $1' "$PWD/shell" > new.sh && chmod +x new.sh && ./new.sh two
		rm gone.sh && { ./gone.sh 2> /dev/null || echo $?; }
		mkdir within && cd within && ../new.sh "$(basename "$(/bin/pwd -P)")"`), dir, Options{})
	same(t, "the outputs", output, "plain ./plain.sh one\nnew ./new.sh two\n127\nnew ../new.sh within\n")
}

func TestEveryProgramGetsTheVariablesThatWeInsistOn(t *testing.T) {
	output, _ := run(t, shell(`printenv LIST; LIST=theirs printenv LIST; env -i printenv LIST; LIST=$LIST:more printenv LIST`),
		folderOf(t, nil), Options{Insist: map[string]string{"LIST": "ours"}})
	same(t, "the outputs", output, "ours\nours:theirs\nours\nours:more\n")
}

func TestWorkThatWouldRunElsewhereIsRefused(t *testing.T) {
	const standIn = "#!/bin/sh\necho ran"
	dir := folderOf(t, map[string]string{"sbatch": standIn, "docker": standIn})
	must(t, os.Chmod(dir+"/sbatch", 0o755))
	must(t, os.Chmod(dir+"/docker", 0o755))
	for command, refused := range map[string]bool{"sbatch job.sh": true, "docker --debug run image": true, "sbatch --version": false, "docker ps": false} {
		p, o := start(t, shell("./"+command+"; true"), dir, Options{})
		<-p.Exited()
		if ran := strings.Contains(textOf(o.Log), "ran"); ran == refused || strings.Contains(p.Outcome.Refusal, "it calls "+command[:6]) != refused {
			t.Errorf("%s: it ran: %v; %+v", command, ran, p.Outcome)
		}
	}
}

func talkOverSockets([]string) {
	for _, path := range []string{"socket", os.TempDir() + "/socket"} {
		listener, err := net.Listen("unix", path)
		if err != nil {
			panic(err)
		}
		client, _ := net.Dial("unix", path)
		server, _ := listener.Accept()
		fmt.Fprintln(server, "heard")
		server.Close()
		_, _ = io.Copy(os.Stdout, client)
	}
}

// The real paths of these sockets are too long for an address.
func TestSocketsAreInTheViewToo(t *testing.T) {
	long := strings.Repeat("x", 120)
	output, _ := harmless(t, playing("sockets"), folderOf(t, nil), Options{Output: folderOf(t, map[string]string{long + "/": ""}) + "/" + long})
	same(t, "the outputs", output, "heard\nheard\n")
}

// Python installs its handlers without SA_RESTART, and does not try stat again.
const lookUnderAlarms = `import os, signal
open("own", "w").write("x")
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.0005, 0.0005)
for _ in range(2000):
    os.stat("real"), os.stat("own"), os.listdir("."), open("own").close()
signal.setitimer(signal.ITIMER_REAL, 0)`

func TestSignalsInterruptNoLookAtAFile(t *testing.T) {
	c := shell(`type python3 > /dev/null || exit 0; python3 -c "$CODE"`)
	c.Env["CODE"] = lookUnderAlarms
	harmless(t, c, folderOf(t, map[string]string{"real": ""}), Options{})
	output, _ := harmless(t, playing("signalled"), folderOf(t, nil), Options{})
	same(t, "the outputs", output, "0 wrong\n")
}

// lookWhileSignalled has threads write and read files of their own, while Go's signal for preempting them arrives.
func lookWhileSignalled([]string) {
	go func() {
		for range time.Tick(200 * time.Microsecond) {
			_ = unix.Kill(os.Getpid(), unix.SIGURG)
		}
	}()
	const threads = 4
	results, wrong := make(chan int), 0
	for thread := range threads {
		go func() {
			wrong := 0
			for round := range 200 {
				name, text := fmt.Sprint(thread), fmt.Sprint(thread, round)
				if os.WriteFile(name, []byte(text), 0o644) != nil || textOf(name) != text {
					wrong++
				}
			}
			results <- wrong
		}()
	}
	for range threads {
		wrong += <-results
	}
	fmt.Println(wrong, "wrong")
}

func TestACrashLeavesNoCoreFile(t *testing.T) {
	output, _ := harmless(t, shell(`ulimit -c hard; { bash -c 'kill -SEGV $$' || echo $?; } 2> /dev/null`), folderOf(t, nil), Options{})
	same(t, "the outputs", output, "139\n")
}
