package console

import (
	"fmt"
	"io"
	"net/url"

	"deputy/agent"
	"deputy/agent/memory"
	"deputy/internal/incident"
	"deputy/internal/phrase"
)

func runbookPath(name string) string { return "/runbooks/" + url.PathEscape(name) }

func (c *console) runbooks(v *visit) error {
	if text := v.field("q"); text != "" {
		found, err := c.agent.SearchRunbooks(v.Context(), v.actor, text, 20)
		if err != nil {
			return err
		}
		return v.show(runbooksPage(v, resultList(found)))
	}
	entries, err := c.agent.RunbookPage(v.Context(), v.actor, v.field("after"), pageSize)
	if err != nil {
		return err
	}
	return v.show(runbooksPage(v, shelf(v, entries)))
}

func (c *console) runbook(v *visit) error {
	book, err := c.agent.Runbook(v.Context(), v.actor, v.PathValue("name"))
	if err != nil {
		return err
	}
	return v.show(runbookPage(v, book))
}

func (c *console) upload(v *visit) error {
	file, header, err := v.FormFile("file")
	if err != nil {
		return incident.Invalid("file: choose a Markdown, text or PDF file.")
	}
	defer file.Close()
	data, err := io.ReadAll(file)
	if err != nil {
		return err
	}
	added, err := c.agent.AddRunbook(v.Context(), v.actor, header.Filename, data)
	if err != nil {
		return err
	}
	verb := "Added"
	if added.Replaced {
		verb = "Replaced"
	}
	return v.tell(runbookPath(added.Name), notice{Text: fmt.Sprintf("%s %s, with %s.", verb, added.Name, phrase.Count(added.Sections, "section"))})
}

func (c *console) removeRunbook(v *visit) error {
	if err := c.agent.RemoveRunbook(v.Context(), v.actor, v.PathValue("name")); err != nil {
		return err
	}
	return v.tell("/runbooks", notice{Text: "Removed " + v.PathValue("name") + "."})
}

func (c *console) lessons(v *visit) (err error) {
	f := memory.Filter{Env: v.field("env"), Service: v.field("service"), Retracted: v.field("retracted") != "", Limit: pageSize}
	if f.Before, err = v.number("before"); err != nil {
		return err
	}
	found, err := c.agent.Lessons(v.Context(), v.actor, f)
	if err != nil {
		return err
	}
	return v.show(lessonsPage(v, found, c.environments()))
}

func (c *console) addLesson(v *visit) error {
	_, err := c.agent.AddLesson(v.Context(), v.actor, agent.Advice{Text: v.field("text"), Env: v.field("env"), Service: v.field("service")})
	return v.done("The lesson is stored.", err)
}

func (c *console) retractLesson(v *visit) error {
	id, err := v.number("id")
	if err != nil {
		return err
	}
	return v.done("Retracted. It will not be recalled again.", c.agent.RetractLesson(v.Context(), v.actor, id))
}
