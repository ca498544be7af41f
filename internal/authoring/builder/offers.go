package builder

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/usherq/usher/internal/authoring/plan"
	"github.com/usherq/usher/internal/store/kept"
	"github.com/usherq/usher/stages"
)

const anyType = "any"

// Offer is a connection that may be made to a stage's field.
type Offer struct {
	From, Field, Expr string
	// Open says that Expr is an object whose keys are not known yet.
	Open bool
	// Replaces is what the field holds now, if the connection would take its place.
	Replaces string

	many bool // the field is a list, which gains an element
}

// given is one value that a stage gives.
type given struct {
	output     stages.Output
	expr, kind string
	open       bool
	ofRun      bool // only a job that runs to its end gives it
}

// Offers lists the connections to a stage that have the right type, keep within
// the bounds of both ends, and close no cycle.
func (d *Draft) Offers(to *Stage) (offers []Offer) {
	if to.Inherited() {
		return nil
	}
	below, fields := d.descendants(to.Name), d.Fields(to)
	for _, from := range d.Stages {
		if below[from.Name] {
			continue
		}
		for _, value := range d.gives(from) {
			users := d.users(from, value.output.Name)
			if value.output.Max > 0 && len(users) >= value.output.Max && !slices.Contains(users, to.Name) {
				continue
			}
			offers = append(offers, value.offers(from, to, fields)...)
		}
		if !slices.Contains(to.Parents, from.Name) {
			offers = append(offers, Offer{From: from.Name, Field: "after", Expr: "stage." + from.Name, many: true})
		}
	}
	return offers
}

// offers lists the fields that could take the value, and do not have it yet.
func (g given) offers(from, to *Stage, fields []Field) (offers []Offer) {
	for _, field := range fields {
		offer, fits := g.offer(to, field)
		if !fits || !offer.Open && strings.Contains(field.Value, offer.Expr) {
			continue
		}
		offer.From = from.Name
		if !offer.many {
			offer.Replaces = field.Value
		}
		offers = append(offers, offer)
	}
	return offers
}

func (g given) offer(to *Stage, field Field) (Offer, bool) {
	offer := Offer{Field: field.Name, Expr: g.expr, Open: g.open}
	for _, input := range to.description.Takes {
		if input.Field != field.Name {
			continue
		}
		offer.many = input.Max != 1
		return offer, plan.Accepts(input, g.kind) && (input.Max < 2 || connections(to, input.Field) < input.Max)
	}
	if g.ofRun && g.output.Name == kept.FilesOutput { // They are no value that a variable could hold.
		return offer, field.Name == kept.FilesOutput && to.Kind == jobKind
	}
	if !strings.HasPrefix(field.Name, "vars.") {
		return offer, field.Type == "string" && field.Name == g.kind // url takes a url
	}
	switch {
	case g.kind == "service" && field.Type == "string":
		offer.Expr += ".address"
	case g.kind == "service" && field.Type == "number":
		offer.Expr += ".port"
	case g.kind == "service":
		return offer, false
	}
	if g.kind == "service" {
		return offer, !g.open
	}
	return offer, g.kind == anyType || g.kind == field.Type || field.Type == "string" && g.kind != "object"
}

func (d *Draft) gives(stage *Stage) (values []given) {
	for _, output := range stage.description.Gives {
		value := given{output: output, expr: "stage." + stage.Name + "." + output.Name, kind: output.Type}
		job := d.jobBody(stage)
		value.ofRun = stage.Kind == jobKind && (output.Name == kept.FilesOutput || output.Name == kept.ResultOutput)
		switch {
		case value.ofRun && !isBatch(job):
		case !output.Keyed:
			values = append(values, value)
		case len(job.Blocks) == 0:
			value.open = true
			values = append(values, value)
		case output.Name == "services":
			for _, label := range ports(job) {
				values = append(values, given{output: output, expr: value.expr + keyStep(label), kind: output.Type})
			}
		}
	}
	return values
}

func keyStep(key string) string {
	if hclsyntax.ValidIdentifier(key) {
		return "." + key
	}
	return "[" + quote(key) + "]"
}

func connections(stage *Stage, field string) int {
	if expr := attribute(stage.block, field); expr != nil {
		return len(references(expr))
	}
	return 0
}

// users names the stages that use an output.
func (d *Draft) users(of *Stage, output string) (names []string) {
	for _, stage := range d.Stages {
		if !stage.Inherited() && slices.ContainsFunc(references(stage.block), func(r reference) bool {
			return r.stage == of.Name && r.output == output
		}) {
			names = append(names, stage.Name)
		}
	}
	return names
}

// Missing says what a stage still needs, in words that follow "needs".
func (d *Draft) Missing(stage *Stage) (needs []string) {
	for _, parent := range stage.Parents {
		if d.Stage(parent) == nil {
			needs = append(needs, "a stage "+parent)
		}
	}
	if stage.Inherited() || stage.Overrides {
		return needs
	}
	for _, field := range d.Fields(stage) {
		i := slices.IndexFunc(stage.description.Takes, func(in stages.Input) bool { return in.Field == field.Name })
		if i >= 0 && connections(stage, field.Name) < stage.description.Takes[i].Min {
			needs = append(needs, "a "+strings.Join(stage.description.Takes[i].Types, " or "))
		} else if field.Required && written(stage, field.Name) == nil {
			needs = append(needs, field.Name)
		}
	}
	for _, output := range stage.description.Gives {
		if len(d.users(stage, output.Name)) < output.Min {
			needs = append(needs, "a user of "+output.Name)
		}
	}
	return needs
}

// Links lists the expressions for a stage's URLs that no output has yet.
func (d *Draft) Links(stage *Stage) (links []string) {
	for _, value := range d.gives(stage) {
		link := value.expr
		if value.kind == "service" {
			link = fmt.Sprintf(`"http://${%s.address}"`, value.expr)
		}
		if !value.open && (value.kind == "service" || value.kind == "url") && !strings.Contains(d.text, "value = "+link) {
			links = append(links, link)
		}
	}
	return links
}
