package directory

import "testing"

func FuzzParsePass(f *testing.F) {
	f.Add("FEJAGGC.e14769c20a27d962.0badcafe~XxDzh5YvVrIJbzRtSwclVmmF.PROOF")
	f.Add("FEJAGGC..")
	f.Fuzz(func(t *testing.T, text string) {
		pass, ok := ParsePass(text)
		if !ok {
			return
		}
		if again, ok := ParsePass(WithProof(pass.Text, pass.proof)); !ok || again != pass {
			t.Errorf("%+v came back as %+v", pass, again)
		}
	})
}
